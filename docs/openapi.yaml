openapi: 3.1.0
info:
  title: sandboxd
  version: '1'
  description: Sandboxes on your own host. docs/reference/api.md explains keys, errors and limits.
servers:
  - url: http://127.0.0.1:7070
security:
  - key: []

paths:
  /v1/sandboxes:
    post:
      operationId: createSandbox
      summary: Make a sandbox and start it, or with `reuse` get the one of that name
      requestBody:
        content: { application/json: { schema: { $ref: '#/components/schemas/Creation' } } }
      responses:
        '200': { $ref: '#/components/responses/Sandbox' }
        '201': { $ref: '#/components/responses/Sandbox' }
        default: { $ref: '#/components/responses/Error' }
    get:
      operationId: listSandboxes
      summary: List sandboxes, the oldest first
      parameters:
        - $ref: '#/components/parameters/label'
        - $ref: '#/components/parameters/all_tenants'
        - { name: state, in: query, description: Separated by commas, schema: { type: string } }
        - { name: image, in: query, schema: { type: string } }
        - { name: name, in: query, schema: { type: string } }
        - { name: cursor, in: query, description: A page's `next_cursor`, schema: { type: string } }
        - { name: limit, in: query, schema: { type: integer, minimum: 1, maximum: 1000, default: 100 } }
      responses:
        '200':
          description: One page
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [sandboxes, next_cursor]
                properties:
                  sandboxes: { type: array, items: { $ref: '#/components/schemas/Sandbox' } }
                  next_cursor: { type: [string, 'null'], description: Null on the last page }
        default: { $ref: '#/components/responses/Error' }

  /v1/sandboxes/{sandbox}:
    parameters: [$ref: '#/components/parameters/sandbox']
    get:
      operationId: getSandbox
      summary: Show a sandbox, with its `resolved_policy` and `entry`, without waking it
      responses:
        '200': { $ref: '#/components/responses/Sandbox' }
        default: { $ref: '#/components/responses/Error' }
    patch:
      operationId: updateSandbox
      summary: Change its labels or its deadline
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                labels:
                  type: object
                  description: Merged into its own; null removes one
                  additionalProperties: { type: [string, 'null'] }
                timeout: { $ref: '#/components/schemas/Timeout' }
                on_timeout: { $ref: '#/components/schemas/DeadlineAction' }
      responses:
        '200': { $ref: '#/components/responses/Sandbox' }
        default: { $ref: '#/components/responses/Error' }
    delete:
      operationId: deleteSandbox
      summary: End its processes and delete its files, in any state
      parameters:
        - name: finish
          in: query
          description: Run the policy's `finish` first. If that fails, the sandbox is only stopped.
          schema: { type: boolean }
      responses:
        '204': { description: It is gone }
        default: { $ref: '#/components/responses/Error' }

  /v1/sandboxes/{sandbox}/policy:
    parameters: [$ref: '#/components/parameters/sandbox']
    patch:
      operationId: changePolicy
      summary: Change its policy, without waking it
      description: By the reply the change is in force, and connections that it forbids are closed.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                policy:
                  type: [string, object]
                  description: As at creation. Without it, the other keys amend the sandbox's own.
                policy_name: { type: string, description: What to call a whole policy in listings }
                keep_files:
                  type: boolean
                  description: Apply the rest of a policy that has another image, snapshot, size of disk or list of volumes
                resources: { type: object, description: 'As in a policy file. A larger `disk` grows it, and starts it again if it is awake.' }
                checkpoints: { type: object, description: As in a policy file }
                budget: { type: object, description: As in a policy file; a key may only tighten it }
                idle: { type: object, description: As in a policy file }
                network: { type: object, description: As in a policy file; a key may only narrow it }
                network_add: { $ref: '#/components/schemas/NetworkAddition' }
                network_reset:
                  type: array
                  description: The keys of `network` that first go back to those of its named policy
                  items: { enum: [mode, allow, deny, inject] }
                network_client: { $ref: '#/components/schemas/ClientNetworkChange' }
      responses:
        '200':
          description: It has changed
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [sandbox, unchanged, at_next_start]
                properties:
                  sandbox: { $ref: '#/components/schemas/Sandbox' }
                  unchanged:
                    type: array
                    description: The keys in which `policy` differs and that only a new sandbox can have
                    items: { type: string }
                  at_next_start:
                    type: array
                    description: The keys that have changed, and that the present run keeps as they were
                    items: { type: string }
        default: { $ref: '#/components/responses/Error' }

  /v1/sandboxes/{sandbox}/start:
    parameters: [$ref: '#/components/parameters/sandbox']
    post:
      operationId: startSandbox
      summary: Wake it, and wait until it is ready, which for a new one is after `startup`
      parameters:
        - name: older_copy
          in: query
          description: If its newest files are only on a host that is down, go on from the stored ones
          schema: { type: boolean, default: false }
      responses:
        '200': { $ref: '#/components/responses/Sandbox' }
        default: { $ref: '#/components/responses/Error' }

  /v1/sandboxes/{sandbox}/pause:
    parameters: [$ref: '#/components/parameters/sandbox']
    post:
      operationId: pauseSandbox
      summary: Freeze its processes; a stopped one stays stopped
      responses:
        '200': { $ref: '#/components/responses/Sandbox' }
        default: { $ref: '#/components/responses/Error' }

  /v1/sandboxes/{sandbox}/stop:
    parameters: [$ref: '#/components/parameters/sandbox']
    post:
      operationId: stopSandbox
      summary: End its processes; by the reply its files are safe from a power cut
      responses:
        '200': { $ref: '#/components/responses/Sandbox' }
        default: { $ref: '#/components/responses/Error' }

  /v1/sandboxes/{sandbox}/services:
    parameters: [$ref: '#/components/parameters/sandbox']
    get:
      operationId: listServices
      summary: Its services and its entry, without waking it
      responses:
        '200':
          description: The services
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [services]
                properties:
                  services: { type: array, items: { $ref: '#/components/schemas/Service' } }
        default: { $ref: '#/components/responses/Error' }

  /v1/sandboxes/{sandbox}/stats:
    parameters: [$ref: '#/components/parameters/sandbox']
    get:
      operationId: getStatistics
      summary: What it uses now
      responses:
        '200':
          description: The figures
          content:
            application/json:
              schema:
                allOf: [$ref: '#/components/schemas/Statistics']
                required: [time]
                properties: { time: { $ref: '#/components/schemas/Time' } }
                unevaluatedProperties: false
        default: { $ref: '#/components/responses/Error' }

  /v1/sandboxes/{sandbox}/logs:
    parameters: [$ref: '#/components/parameters/sandbox']
    get:
      operationId: getLog
      summary: Its latest events, the oldest first
      parameters:
        - name: after
          in: query
          description: >-
            Only events past this `sequence`. The reply waits for one, and is empty after 30
            seconds or when the sandbox is deleted.
          schema: { type: integer }
      responses:
        '200':
          description: The events
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [sandbox, events]
                properties:
                  sandbox: { type: string }
                  events: { type: array, items: { $ref: '#/components/schemas/Event' } }
        default: { $ref: '#/components/responses/Error' }

  /v1/events:
    get:
      operationId: streamEvents
      summary: What happens to sandboxes from now on
      parameters:
        - { name: sandbox, in: query, description: An id or a name, schema: { type: string } }
        - $ref: '#/components/parameters/label'
        - $ref: '#/components/parameters/all_tenants'
      responses:
        '200':
          description: >-
            One event a line, with its sandbox's `tenant` and `name`. A quiet stream gets
            `heartbeat` events. A reader that falls behind gets a `gap` with the number `missed`.
          content: { application/x-ndjson: { schema: { $ref: '#/components/schemas/Event' } } }
        default: { $ref: '#/components/responses/Error' }

  /v1/sandboxes/{sandbox}/commands:
    parameters: [$ref: '#/components/parameters/sandbox']
    post:
      operationId: runCommand
      summary: Run a command, waking the sandbox if need be
      requestBody:
        content: { application/json: { schema: { $ref: '#/components/schemas/CommandRequest' } } }
      responses:
        '200': { $ref: '#/components/responses/CommandOutput' }
        default: { $ref: '#/components/responses/Error' }
    get:
      operationId: listCommands
      summary: List the commands that run and the latest that have ended, the oldest first
      responses:
        '200':
          description: None, if the sandbox is stopped
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [commands]
                properties:
                  commands: { type: array, items: { $ref: '#/components/schemas/Command' } }
        default: { $ref: '#/components/responses/Error' }

  /v1/sandboxes/{sandbox}/commands/{command}:
    parameters: [$ref: '#/components/parameters/sandbox', $ref: '#/components/parameters/command']
    get:
      operationId: getCommand
      summary: Describe a command
      responses:
        '200': { $ref: '#/components/responses/Command' }
        default: { $ref: '#/components/responses/Error' }
    delete:
      operationId: deleteCommand
      summary: Kill a command and forget it, which frees its id
      responses:
        '204': { description: It is gone }
        default: { $ref: '#/components/responses/Error' }

  /v1/sandboxes/{sandbox}/commands/{command}/output:
    parameters: [$ref: '#/components/parameters/sandbox', $ref: '#/components/parameters/command']
    get:
      operationId: readCommandOutput
      summary: Read a command's output from byte offsets on, and how it ends
      parameters:
        - { name: stdout, in: query, schema: { type: integer, minimum: 0, default: 0 } }
        - { name: stderr, in: query, schema: { type: integer, minimum: 0, default: 0 } }
        - name: follow
          in: query
          description: With false, only what there is now
          schema: { type: boolean, default: true }
      responses:
        '200': { $ref: '#/components/responses/CommandOutput' }
        default: { $ref: '#/components/responses/Error' }

  /v1/sandboxes/{sandbox}/commands/{command}/input:
    parameters: [$ref: '#/components/parameters/sandbox', $ref: '#/components/parameters/command']
    post:
      operationId: sendCommandInput
      summary: Send bytes to a command's standard input or terminal, as they arrive
      parameters:
        - name: offset
          in: query
          description: How many bytes earlier requests with an offset have sent. Makes a repeat safe.
          schema: { type: integer, minimum: 0 }
        - { name: close, in: query, description: End the input after these, schema: { type: boolean } }
      requestBody:
        content: { application/octet-stream: {} }
      responses:
        '204': { description: The command's pipe or terminal has it all }
        default: { $ref: '#/components/responses/Error' }

  /v1/sandboxes/{sandbox}/commands/{command}/signal:
    parameters: [$ref: '#/components/parameters/sandbox', $ref: '#/components/parameters/command']
    post:
      operationId: signalCommand
      summary: Signal a command's process group
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                signal: { type: [string, integer], default: TERM, description: A name or a number }
      responses:
        '204': { description: 'It was sent, or the command had ended' }
        default: { $ref: '#/components/responses/Error' }

  /v1/sandboxes/{sandbox}/commands/{command}/resize:
    parameters: [$ref: '#/components/parameters/sandbox', $ref: '#/components/parameters/command']
    post:
      operationId: resizeCommand
      summary: Change the size of a command's terminal
      requestBody:
        content:
          application/json:
            schema: { $ref: '#/components/schemas/TerminalSize', required: [rows, columns] }
      responses:
        '204': { description: 'It was changed, or the command had ended' }
        default: { $ref: '#/components/responses/Error' }

  /v1/sandboxes/{sandbox}/commands/{command}/kill:
    parameters: [$ref: '#/components/parameters/sandbox', $ref: '#/components/parameters/command']
    post:
      operationId: killCommand
      summary: End a command and every process that it started, and wait for that
      responses:
        '200': { $ref: '#/components/responses/Command' }
        default: { $ref: '#/components/responses/Error' }

  /v1/sandboxes/{sandbox}/files:
    parameters:
      - $ref: '#/components/parameters/sandbox'
      - $ref: '#/components/parameters/file_path'
      - $ref: '#/components/parameters/file_user'
    get:
      operationId: downloadFile
      summary: A regular file's bytes
      parameters:
        - { name: Range, in: header, description: One range of bytes, schema: { type: string } }
      responses:
        '200': { $ref: '#/components/responses/FileBytes' }
        '206': { $ref: '#/components/responses/FileBytes' }
        default: { $ref: '#/components/responses/Error' }
    put:
      operationId: uploadFile
      summary: Make or replace a file, and its parents
      parameters: [$ref: '#/components/parameters/file_mode']
      requestBody:
        content: { application/octet-stream: { schema: { type: string, format: binary } } }
      responses:
        '200': { $ref: '#/components/responses/FileEntry' }
        '201': { $ref: '#/components/responses/FileEntry' }
        default: { $ref: '#/components/responses/Error' }
    delete:
      operationId: removeFile
      summary: Remove a file, a link or a directory
      parameters: [$ref: '#/components/parameters/file_recursive']
      responses:
        '204': { description: It is gone }
        default: { $ref: '#/components/responses/Error' }

  /v1/sandboxes/{sandbox}/files/archive:
    parameters:
      - $ref: '#/components/parameters/sandbox'
      - $ref: '#/components/parameters/file_path'
      - $ref: '#/components/parameters/file_user'
    get:
      operationId: downloadArchive
      summary: A tree, a file or a link as a tar stream
      parameters:
        - $ref: '#/components/parameters/file_follow'
        - name: name
          in: query
          description: What it is called in the archive, if not its own name; "." for a directory's contents
          schema: { type: string }
        - name: exact
          in: query
          description: In pax format, with every hole, extended attributes and times to the nanosecond
          schema: { type: boolean }
      responses:
        '200':
          description: The archive
          content: { application/x-tar: { schema: { type: string, format: binary } } }
        default: { $ref: '#/components/responses/Error' }
    put:
      operationId: uploadArchive
      summary: Unpack a tar stream, plain, gzip or zstd, into a directory, which is made if need be
      parameters:
        - { name: name, in: query, description: Refuse whatever is not this or beneath it, schema: { type: string } }
        - { name: keep_owners, in: query, description: And setuid bits; for the user root, schema: { type: boolean } }
        - name: untrusted
          in: query
          description: Follow no link, make no FIFO, and keep no more of a mode than 0755
          schema: { type: boolean }
        - name: exact
          in: query
          description: Keep whole modes, FIFOs and extended attributes, even with `untrusted`
          schema: { type: boolean }
      requestBody:
        content: { application/x-tar: { schema: { type: string, format: binary } } }
      responses:
        '204': { description: All of it is there }
        default: { $ref: '#/components/responses/Error' }

  /v1/sandboxes/{sandbox}/files/stat:
    parameters:
      - $ref: '#/components/parameters/sandbox'
      - $ref: '#/components/parameters/file_path'
      - $ref: '#/components/parameters/file_user'
    get:
      operationId: statFile
      summary: Describe what is at a path
      parameters: [$ref: '#/components/parameters/file_follow']
      responses:
        '200': { $ref: '#/components/responses/FileEntry' }
        default: { $ref: '#/components/responses/Error' }

  /v1/sandboxes/{sandbox}/files/list:
    parameters:
      - $ref: '#/components/parameters/sandbox'
      - $ref: '#/components/parameters/file_path'
      - $ref: '#/components/parameters/file_user'
    get:
      operationId: listFiles
      summary: List a directory by name, with each subdirectory's entries after its own
      parameters:
        - { name: depth, in: query, schema: { type: integer, minimum: 1, maximum: 2048, default: 1 } }
        - { name: limit, in: query, schema: { type: integer, minimum: 1, maximum: 10000, default: 1000 } }
        - { name: cursor, in: query, description: A page's `next_cursor`, schema: { type: string } }
      responses:
        '200':
          description: One page
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [entries, next_cursor]
                properties:
                  entries: { type: array, items: { $ref: '#/components/schemas/FileEntry' } }
                  next_cursor: { type: [string, 'null'], description: Null on the last page }
        default: { $ref: '#/components/responses/Error' }

  /v1/sandboxes/{sandbox}/files/watch:
    parameters:
      - $ref: '#/components/parameters/sandbox'
      - $ref: '#/components/parameters/file_path'
      - $ref: '#/components/parameters/file_user'
    get:
      operationId: watchFiles
      summary: What changes in a directory, until it goes or the sandbox stops
      parameters: [$ref: '#/components/parameters/file_recursive']
      responses:
        '200':
          description: One event a line, the first of which is `ready`
          content: { application/x-ndjson: { schema: { $ref: '#/components/schemas/FileEvent' } } }
        default: { $ref: '#/components/responses/Error' }

  /v1/sandboxes/{sandbox}/files/mkdir:
    parameters:
      - $ref: '#/components/parameters/sandbox'
      - $ref: '#/components/parameters/file_path'
      - $ref: '#/components/parameters/file_user'
    post:
      operationId: makeDirectory
      summary: Make a directory and its parents; one that is there stays as it is
      parameters: [$ref: '#/components/parameters/file_mode']
      responses:
        '200': { $ref: '#/components/responses/FileEntry' }
        '201': { $ref: '#/components/responses/FileEntry' }
        default: { $ref: '#/components/responses/Error' }

  /v1/sandboxes/{sandbox}/files/move:
    parameters:
      - $ref: '#/components/parameters/sandbox'
      - $ref: '#/components/parameters/file_path'
      - $ref: '#/components/parameters/file_user'
    post:
      operationId: moveFile
      summary: Give it another path, whose parents are made
      parameters:
        - { name: to, in: query, required: true, schema: { type: string } }
        - { name: replace, in: query, description: What has that path, schema: { type: boolean } }
      responses:
        '200': { $ref: '#/components/responses/FileEntry' }
        default: { $ref: '#/components/responses/Error' }

  /v1/sandboxes/{sandbox}/ports/{port}/tunnel:
    parameters:
      - $ref: '#/components/parameters/sandbox'
      - { name: port, in: path, required: true, schema: { $ref: '#/components/schemas/Port' } }
    get:
      operationId: openTunnel
      summary: Become a TCP connection to a port on the sandbox's loopback, waking it if need be
      parameters:
        - name: Upgrade
          in: header
          required: true
          description: docs/reference/ports.md describes the two
          schema: { enum: [tcp, tcp-framed] }
      responses:
        '101': { description: It is connected }
        default: { $ref: '#/components/responses/Error' }

  /v1/sandboxes/{sandbox}/previews:
    parameters: [$ref: '#/components/parameters/sandbox']
    post:
      operationId: createPreview
      summary: Make a URL that leads to an HTTP or WebSocket server in the sandbox, with no key
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [port]
              properties:
                port: { $ref: '#/components/schemas/Port' }
                expires_in: { $ref: '#/components/schemas/Timeout' }
      responses:
        '201':
          description: The preview. Its token and URLs are never shown again.
          content:
            application/json:
              schema:
                allOf: [$ref: '#/components/schemas/Preview']
                unevaluatedProperties: false
                required: [token, path_url, host_url]
                properties:
                  token: { type: string, pattern: '^pv-[0-9a-f]{40}$' }
                  path_url: { type: string, description: 'ORIGIN/preview/TOKEN/' }
                  host_url:
                    type: [string, 'null']
                    description: With the token in the host name; null if the daemon knows of none
        default: { $ref: '#/components/responses/Error' }
    get:
      operationId: listPreviews
      summary: List its previews, the oldest first
      responses:
        '200':
          description: All of them
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [previews]
                properties:
                  previews:
                    type: array
                    items:
                      allOf: [$ref: '#/components/schemas/Preview']
                      unevaluatedProperties: false
        default: { $ref: '#/components/responses/Error' }

  /v1/sandboxes/{sandbox}/previews/{preview}:
    parameters:
      - $ref: '#/components/parameters/sandbox'
      - { name: preview, in: path, required: true, description: Its id, schema: { type: string } }
    delete:
      operationId: revokePreview
      summary: Revoke a preview, and cut its open connections
      responses:
        '204': { description: It is gone }
        default: { $ref: '#/components/responses/Error' }

  /v1/sandboxes/{sandbox}/snapshots:
    parameters: [$ref: '#/components/parameters/sandbox']
    post:
      operationId: takeSnapshot
      summary: Take a snapshot of a running, paused or stopped sandbox, which stays in that state
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties: { name: { $ref: '#/components/schemas/Name' } }
      responses:
        '201': { $ref: '#/components/responses/Snapshot' }
        default: { $ref: '#/components/responses/Error' }

  /v1/sandboxes/{sandbox}/fork:
    parameters: [$ref: '#/components/parameters/sandbox']
    post:
      operationId: forkSandbox
      summary: Make sandboxes with its files, policy, labels, deadline and entry command; all, or none
      requestBody:
        content:
          application/json:
            schema:
              type: object
              description: But for `count`, these mean what they do for a new sandbox
              additionalProperties: false
              properties:
                count: { type: integer, minimum: 1, maximum: 1000, default: 1 }
                name: { $ref: '#/components/schemas/Name', description: 'Several forks get NAME-1, NAME-2 and so on' }
                volumes: { $ref: '#/components/schemas/VolumeMounts' }
                checkpoints: { type: object }
                policy: { type: [string, object] }
                policy_name: { type: string }
                resources: { type: object }
                budget: { type: object }
                idle: { type: object }
                env: { type: object }
                user: { type: [string, 'null'] }
                startup: { type: [object, 'null'] }
                services: { type: object }
                network: { type: object }
                network_add: { $ref: '#/components/schemas/NetworkAddition' }
                labels:
                  type: object
                  description: Merged into the source's; null removes one
                  additionalProperties: { type: [string, 'null'] }
                entry: { $ref: '#/components/schemas/CommandLine' }
                timeout: { $ref: '#/components/schemas/Timeout' }
                on_timeout: { $ref: '#/components/schemas/DeadlineAction' }
      responses:
        '201':
          description: They are all ready
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [sandboxes]
                properties:
                  sandboxes: { type: array, items: { $ref: '#/components/schemas/Sandbox' } }
        default: { $ref: '#/components/responses/Error' }

  /v1/sandboxes/{sandbox}/migrate:
    parameters: [$ref: '#/components/parameters/sandbox']
    post:
      operationId: migrateSandbox
      summary: End its processes and move it to another image, with its workspace, working directory and homes
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [image]
              properties: { image: { $ref: '#/components/schemas/Name' } }
      responses:
        '200': { $ref: '#/components/responses/Sandbox' }
        default: { $ref: '#/components/responses/Error' }

  /v1/sandboxes/{sandbox}/restore:
    parameters: [$ref: '#/components/parameters/sandbox']
    post:
      operationId: restoreSandbox
      summary: End its processes and put a snapshot's files in place of its own, which are kept as `backup_snapshot`
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              description: One of the two
              additionalProperties: false
              properties:
                snapshot: { $ref: '#/components/schemas/Name' }
                before_call: { type: string, description: The id of a command or a tool call that has a checkpoint }
      responses:
        '200': { $ref: '#/components/responses/Sandbox' }
        default: { $ref: '#/components/responses/Error' }

  /v1/sandboxes/{sandbox}/diff:
    parameters: [$ref: '#/components/parameters/sandbox']
    get:
      operationId: diffSandbox
      summary: What has changed in its files. This does not wake it.
      parameters:
        - { name: from, in: query, description: A snapshot; without it the image, schema: { type: string } }
        - { name: to, in: query, description: A snapshot; without it the files as they are now, schema: { type: string } }
        - { name: call, in: query, description: In place of those two; the id of a command or a tool call that has a checkpoint, schema: { type: string } }
        - { name: archive, in: query, description: The changed files as a tar archive, schema: { type: boolean } }
      responses:
        '200':
          description: A directory comes before what it holds
          content:
            application/x-tar: {}
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [changes]
                properties:
                  changes:
                    type: array
                    items:
                      type: object
                      additionalProperties: false
                      required: [kind, path]
                      properties:
                        kind: { enum: [added, changed, deleted] }
                        path: { type: string }
        default: { $ref: '#/components/responses/Error' }

  /v1/volumes:
    get:
      operationId: listVolumes
      summary: List volumes, the oldest first
      parameters: [$ref: '#/components/parameters/all_tenants']
      responses:
        '200':
          description: All of them
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [volumes]
                properties:
                  volumes: { type: array, items: { $ref: '#/components/schemas/Volume' } }
        default: { $ref: '#/components/responses/Error' }
    post:
      operationId: createVolume
      summary: Make an empty volume
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [name]
              properties:
                name: { $ref: '#/components/schemas/Name' }
                size: { type: [integer, string], description: 'Bytes, or as in "20GiB". By default 10 GiB, or the most that the key may choose.' }
      responses:
        '201': { $ref: '#/components/responses/Volume' }
        default: { $ref: '#/components/responses/Error' }

  /v1/volumes/{volume}:
    parameters: [{ name: volume, in: path, required: true, description: A name or an id, schema: { type: string } }]
    get:
      operationId: getVolume
      summary: Show a volume
      responses:
        '200': { $ref: '#/components/responses/Volume' }
        default: { $ref: '#/components/responses/Error' }
    delete:
      operationId: deleteVolume
      summary: Delete it and its files; 409 while a sandbox in any state mounts it
      responses:
        '204': { description: It is gone }
        default: { $ref: '#/components/responses/Error' }

  /v1/snapshots:
    get:
      operationId: listSnapshots
      summary: List snapshots, the oldest first
      parameters:
        - { name: sandbox, in: query, description: Only those that were taken of it, schema: { type: string } }
        - { name: kind, in: query, description: Without this all but `fork`, schema: { $ref: '#/components/schemas/SnapshotKind' } }
        - $ref: '#/components/parameters/all_tenants'
        - { name: cursor, in: query, description: A page's `next_cursor`, schema: { type: string } }
        - { name: limit, in: query, schema: { type: integer, minimum: 1, maximum: 1000, default: 100 } }
      responses:
        '200':
          description: One page
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [snapshots, next_cursor]
                properties:
                  snapshots: { type: array, items: { $ref: '#/components/schemas/Snapshot' } }
                  next_cursor: { type: [string, 'null'], description: Null on the last page }
        default: { $ref: '#/components/responses/Error' }

  /v1/snapshots/{snapshot}:
    parameters: [$ref: '#/components/parameters/snapshot']
    get:
      operationId: getSnapshot
      summary: Show a snapshot
      responses:
        '200': { $ref: '#/components/responses/Snapshot' }
        default: { $ref: '#/components/responses/Error' }
    delete:
      operationId: deleteSnapshot
      summary: Delete it; sandboxes and snapshots that were made from it keep their files
      responses:
        '204': { description: 'It is gone, and so are the layers that nothing else uses' }
        default: { $ref: '#/components/responses/Error' }

  /v1/snapshots/{snapshot}/archive:
    parameters: [$ref: '#/components/parameters/snapshot']
    get:
      operationId: exportSnapshot
      summary: Its changes to its image, as the tar archive that docs/reference/snapshots.md describes
      responses:
        '200':
          description: The archive. After a failure on the way, the connection ends before the body does.
          content: { application/x-tar: {} }
        default: { $ref: '#/components/responses/Error' }
    put:
      operationId: importSnapshot
      summary: Make a snapshot with this name from such an archive
      parameters:
        - name: image
          in: query
          description: This host's name for the archive's image, if that is another
          schema: { $ref: '#/components/schemas/Name' }
      requestBody:
        required: true
        content: { application/x-tar: {} }
      responses:
        '201': { $ref: '#/components/responses/Snapshot' }
        default: { $ref: '#/components/responses/Error' }

  /v1/images:
    get:
      operationId: listImages
      summary: List the images that the tenant may use, by name
      description: A tenant's own image hides root's of the same name.
      responses:
        '200':
          description: All of them
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [images]
                properties:
                  images: { type: array, items: { $ref: '#/components/schemas/Image' } }
        default: { $ref: '#/components/responses/Error' }

  /v1/images/{image}:
    parameters:
      - { name: image, in: path, required: true, schema: { type: string } }
    get:
      operationId: getImage
      summary: The image that answers to this name
      responses:
        '200':
          description: The image
          content: { application/json: { schema: { $ref: '#/components/schemas/Image' } } }
        default: { $ref: '#/components/responses/Error' }
    put:
      operationId: importImage
      summary: Make the tenant an image from a root filesystem, an OCI layout or a `docker save` archive
      parameters:
        - { name: tag, in: query, description: 'Which image to take, where there are several', schema: { type: string } }
      requestBody:
        required: true
        content: { application/x-tar: {} }
      responses:
        '200': { $ref: '#/components/responses/ImageProgress' }
        '201': { $ref: '#/components/responses/NewImage' }
        default: { $ref: '#/components/responses/Error' }
    delete:
      operationId: deleteImage
      summary: Delete one of the tenant's own that no sandbox or snapshot uses
      responses:
        '204': { description: Deleted }
        default: { $ref: '#/components/responses/Error' }

  /v1/images/{image}/pull:
    parameters:
      - { name: image, in: path, required: true, schema: { type: string } }
    post:
      operationId: pullImage
      summary: Make the tenant an image from one in a registry
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [reference]
              properties:
                reference: { type: string, description: '[HOST[:PORT]/]REPOSITORY[:TAG][@DIGEST]' }
                policy: { type: string, description: The one whose network the registry must be within }
                username: { type: string }
                password: { type: string }
                identity_token: { type: string }
                ca: { type: string, description: 'Certificates to trust in place of the system''s, as PEM' }
      responses:
        '200': { $ref: '#/components/responses/ImageProgress' }
        '201': { $ref: '#/components/responses/NewImage' }
        default: { $ref: '#/components/responses/Error' }

  /v1/images/{image}/build:
    parameters:
      - { name: image, in: path, required: true, schema: { type: string } }
    post:
      operationId: buildImage
      summary: Make the tenant an image from a Dockerfile, or from a script
      requestBody:
        required: true
        description: One line of JSON, which is a DockerfileBuild, and then the context as a tar archive. A script needs only the line.
        content:
          application/octet-stream: {}
          application/json: { schema: { $ref: '#/components/schemas/ScriptBuild' } }
      responses:
        '200': { $ref: '#/components/responses/ImageProgress' }
        '201': { $ref: '#/components/responses/NewImage' }
        default: { $ref: '#/components/responses/Error' }

  /v1/build-cache:
    delete:
      operationId: pruneBuildCache
      summary: Free the tenant's cache of steps, once it has no build under way
      responses:
        '200':
          description: Freed
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [freed_bytes]
                properties: { freed_bytes: { type: integer } }
        default: { $ref: '#/components/responses/Error' }

  /v1/images/{image}/share:
    parameters:
      - { name: image, in: path, required: true, schema: { type: string } }
    post:
      operationId: shareImage
      summary: Let every tenant use an image of root's on this host, and read its variables
      x-root-only: true
      responses:
        '204': { description: Shared }
        default: { $ref: '#/components/responses/Error' }

  /v1/images/{image}/unshare:
    parameters:
      - { name: image, in: path, required: true, schema: { type: string } }
    post:
      operationId: unshareImage
      summary: Keep it to the tenant `default`, and to tenants whose policies name it
      x-root-only: true
      responses:
        '204': { description: Not shared }
        default: { $ref: '#/components/responses/Error' }

  /v1/policies:
    get:
      operationId: listPolicies
      summary: The policies that the caller may choose, resolved
      responses:
        '200':
          description: All of them
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [policies, default]
                properties:
                  policies: { type: object, additionalProperties: { type: object }, description: By name }
                  default: { type: string, description: The one for a request that names none }
        default: { $ref: '#/components/responses/Error' }

  /v1/secrets:
    get:
      operationId: listSecrets
      summary: The tenant's secrets, by name and without their values
      responses:
        '200':
          description: The secrets
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [secrets]
                properties:
                  secrets:
                    type: array
                    items:
                      type: object
                      additionalProperties: false
                      required: [name, updated_at]
                      properties:
                        name: { $ref: '#/components/schemas/Name' }
                        updated_at: { $ref: '#/components/schemas/Time' }
        default: { $ref: '#/components/responses/Error' }

  /v1/secrets/{secret}:
    parameters: [{ name: secret, in: path, required: true, description: Its name, schema: { type: string } }]
    put:
      operationId: setSecret
      summary: Save a secret, or replace it
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [value]
              properties: { value: { type: string, description: 'One line, of at most 16 KiB' } }
      responses:
        '204': { description: The next request has it }
        default: { $ref: '#/components/responses/Error' }
    delete:
      operationId: deleteSecret
      summary: Remove a secret
      responses:
        '204': { description: Requests that need it are refused from now on }
        default: { $ref: '#/components/responses/Error' }

  /v1/keys:
    post:
      operationId: createKey
      summary: Make a key for a tenant
      x-root-only: true
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties: { tenant: { $ref: '#/components/schemas/Name' } }
      responses:
        '201':
          description: The key, whose text is never shown again
          content:
            application/json:
              schema:
                allOf: [$ref: '#/components/schemas/Key']
                required: [key]
                properties: { key: { type: string, pattern: '^e2b_[0-9a-f]{40}$' } }
                unevaluatedProperties: false
        default: { $ref: '#/components/responses/Error' }
    get:
      operationId: listKeys
      summary: The keys of all tenants, or of the one that root names, the oldest first
      x-root-only: true
      responses:
        '200':
          description: The keys
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [keys]
                properties:
                  keys:
                    type: array
                    items: { allOf: [$ref: '#/components/schemas/Key'], unevaluatedProperties: false }
        default: { $ref: '#/components/responses/Error' }

  /v1/keys/{key}:
    parameters: [{ name: key, in: path, required: true, description: Its id, schema: { type: string } }]
    delete:
      operationId: deleteKey
      summary: Remove a key
      x-root-only: true
      responses:
        '204': { description: It works no more }
        default: { $ref: '#/components/responses/Error' }

  /v1/tenants:
    get:
      operationId: listTenants
      summary: What tenants hold, and their limits; a key sees its own tenant alone
      responses:
        '200':
          description: The tenants, by name
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [tenants]
                properties:
                  tenants: { type: array, items: { $ref: '#/components/schemas/Tenant' } }
        default: { $ref: '#/components/responses/Error' }

  /v1/tenants/{tenant}:
    parameters: [{ name: tenant, in: path, required: true, schema: { type: string } }]
    delete:
      operationId: deleteTenant
      summary: Delete its keys, sandboxes, snapshots and volumes; `sandboxd tenant rm` adds its images
      x-root-only: true
      responses:
        '204': { description: They are gone; its usage records stay }
        default: { $ref: '#/components/responses/Error' }

  /v1/usage:
    get:
      operationId: getUsage
      summary: What was used in a period; a key sees its own tenant's, and root all unless it names one
      parameters:
        - { name: since, in: query, description: 'RFC 3339, the start of it, or a duration ago', schema: { type: string } }
        - { name: until, in: query, description: Likewise; the period ends just before it, schema: { type: string } }
        - name: cursor
          in: query
          description: A page's `next_cursor`. Give that page's `since` and `until` with it.
          schema: { type: string }
        - { name: limit, in: query, schema: { type: integer, minimum: 1, maximum: 10000, default: 10000 } }
      responses:
        '200':
          description: One page of sandboxes, the oldest first
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [since, until, sandboxes, next_cursor]
                properties:
                  since: { $ref: '#/components/schemas/Time' }
                  until: { $ref: '#/components/schemas/Time', description: 'As asked, or where the records end: now, or earlier just after a restart' }
                  tenants:
                    type: array
                    description: Totals over all pages; on the first page alone
                    items:
                      allOf: [$ref: '#/components/schemas/Usage']
                      required: [snapshot_mib_ms, volume_mib_ms, image_mib_ms]
                      properties:
                        snapshot_mib_ms: { type: integer }
                        volume_mib_ms: { type: integer }
                        image_mib_ms: { type: integer }
                      unevaluatedProperties: false
                  sandboxes:
                    type: array
                    items:
                      allOf: [$ref: '#/components/schemas/Usage']
                      required: [sandbox, name, created_at]
                      properties:
                        sandbox: { type: string }
                        name: { type: [string, 'null'] }
                        created_at: { $ref: '#/components/schemas/Time' }
                      unevaluatedProperties: false
                  next_cursor: { type: [string, 'null'], description: Null on the last page }
        default: { $ref: '#/components/responses/Error' }

  /v1/sessions:
    get:
      operationId: listSessions
      summary: The Managed Agents sessions being served, and the queues
      x-root-only: true
      responses:
        '200':
          description: Both lists
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [sessions, queues]
                properties:
                  sessions: { type: array, items: { $ref: '#/components/schemas/Session' } }
                  queues:
                    type: array
                    items:
                      type: object
                      additionalProperties: false
                      required: [environment, depth, last_error]
                      properties:
                        environment: { type: string }
                        depth: { type: [integer, 'null'], description: Items waiting }
                        last_error: { type: [string, 'null'] }
        default: { $ref: '#/components/responses/Error' }

  /v1/sessions/{session}/stop:
    parameters: [{ name: session, in: path, required: true, schema: { type: string } }]
    post:
      operationId: stopSession
      summary: Stop a session's calls, its work item and its sandbox
      x-root-only: true
      responses:
        '202': { description: They are being stopped }
        default: { $ref: '#/components/responses/Error' }

  /v1/drain:
    post:
      operationId: drain
      summary: Start a drain, and say what is left; repeat it until `drained` is true
      x-root-only: true
      responses:
        '200':
          description: What is left
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [drained, sessions, sandboxes]
                properties:
                  drained: { type: boolean }
                  sessions: { type: array, items: { $ref: '#/components/schemas/Session' } }
                  sandboxes: { type: array, items: { type: string }, description: Not yet stopped }
                  unsaved_sandboxes: { type: integer, description: 'Stopped or asleep, and not yet in the store' }
        default: { $ref: '#/components/responses/Error' }

  /v1/hosts:
    get:
      operationId: listHosts
      summary: The fleet's hosts; with no fleet, this one
      x-root-only: true
      responses:
        '200':
          description: By id
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [hosts]
                properties:
                  hosts: { type: array, items: { $ref: '#/components/schemas/Host' } }
        default: { $ref: '#/components/responses/Error' }

  /v1/hosts/{host}:
    parameters:
      - { name: host, in: path, required: true, description: Its id or URL, schema: { type: string } }
    delete:
      operationId: forgetHost
      summary: Forget a host that is down for good, and the images that only it had
      x-root-only: true
      responses:
        '204': { description: Forgotten }
        default: { $ref: '#/components/responses/Error' }

  /v1/store:
    get:
      operationId: getStore
      summary: The store's key, its damage, and what this host has only there; 404 with no store
      x-root-only: true
      responses:
        '200': { $ref: '#/components/responses/Store' }
        default: { $ref: '#/components/responses/Error' }

  /v1/store/check:
    post:
      operationId: checkStore
      summary: Begin to read all stored copies back. It is over when `unchecked` is 0.
      x-root-only: true
      responses:
        '202': { $ref: '#/components/responses/Store' }
        default: { $ref: '#/components/responses/Error' }

  /v1/store/fetch:
    post:
      operationId: fetchStore
      summary: Begin to fetch this host's sandboxes and snapshots, and drop none until a restart
      x-root-only: true
      responses:
        '202': { $ref: '#/components/responses/Store' }
        default: { $ref: '#/components/responses/Error' }

  /v1/store/images:
    get:
      operationId: listStoreImages
      summary: All tenants' images that this host has only through its store
      x-root-only: true
      responses:
        '200':
          description: None, with no store
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [images]
                properties:
                  images:
                    type: array
                    items:
                      type: object
                      additionalProperties: false
                      required: [image, host]
                      properties:
                        image: { $ref: '#/components/schemas/Image' }
                        host: { type: [string, 'null'], description: Where it was imported; null if it is from a backup }
        default: { $ref: '#/components/responses/Error' }

  /v1/store/images/{image}/fetch:
    parameters:
      - { name: image, in: path, required: true, description: NAME or TENANT@NAME, schema: { type: string } }
    post:
      operationId: fetchStoreImage
      summary: Fetch the layers of one of those, and keep them for 30 seconds at least
      x-root-only: true
      responses:
        '200':
          description: Its manifest
          content:
            application/json:
              schema: { type: object }
        default: { $ref: '#/components/responses/Error' }

  /healthz:
    get:
      operationId: getHealth
      summary: Whether the queues are being drained
      security: [{}, key: []]
      responses:
        '200': { $ref: '#/components/responses/Text' }
        '401': { $ref: '#/components/responses/Error' }
        '503': { $ref: '#/components/responses/Text' }

  /metrics:
    get:
      operationId: getMetrics
      summary: Metrics for Prometheus. With no key, the host's totals alone.
      security: [{}, key: []]
      responses:
        '200': { $ref: '#/components/responses/Text' }
        '401': { $ref: '#/components/responses/Error' }

components:
  securitySchemes:
    key:
      type: http
      scheme: bearer
      description: >-
        From `sandboxd key create`. Root needs none on the local socket, and may name a tenant in
        the header `Sandboxd-Tenant`. Operations marked `x-root-only` take no key.

  parameters:
    sandbox:
      name: sandbox
      in: path
      required: true
      description: An id, a name or a session's id
      schema: { type: string }
    label:
      name: label
      in: query
      description: KEY=VALUE, or KEY for any value. All must match.
      schema: { type: array, items: { type: string } }
    all_tenants:
      name: all_tenants
      in: query
      description: For root; a key sees its own tenant's regardless
      schema: { type: boolean }
    command:
      name: command
      in: path
      required: true
      description: A command's id
      schema: { type: string }
    file_path:
      name: path
      in: query
      required: true
      description: Any bytes but NUL; a relative one starts at the sandbox's working directory
      schema: { type: string }
    file_user:
      name: user
      in: query
      description: A name or UID with any :GROUP, in place of the sandbox's user
      schema: { type: string }
    file_mode: { name: mode, in: query, description: In octal, schema: { type: string, pattern: '^[0-7]+$' } }
    file_follow: { name: follow, in: query, description: A link at the end of the path, schema: { type: boolean } }
    file_recursive: { name: recursive, in: query, description: All that is beneath it too, schema: { type: boolean } }
    snapshot:
      name: snapshot
      in: path
      required: true
      description: An id or a name
      schema: { type: string }

  responses:
    Store:
      description: The store, as this host sees it
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            required: [url, error, key, newest_key, keys, hosts_without_key, outdated, unchecked, check_error, damaged, only_in_store, is_fetching, fetch_error]
            properties:
              url: { type: string }
              error: { type: [string, 'null'], description: Why this host serves no sandbox now }
              key: { type: string, description: The id of the key in use }
              newest_key: { type: string, description: The id of the key file's first line }
              keys: { type: integer, description: How many this host has }
              hosts_without_key: { type: array, items: { type: string }, description: Those that are up and have another newest key }
              outdated: { type: integer, description: How many entries and stored copies have yet to get the key in use }
              unchecked: { type: integer, description: How many stored copies have yet to be checked }
              check_error: { type: [string, 'null'], description: Why the last check could not be made }
              damaged:
                type: array
                items:
                  type: object
                  additionalProperties: false
                  required: [id, kind, error, has_local_copy]
                  properties:
                    id: { type: string }
                    kind: { enum: [sandbox, layer] }
                    error: { type: string }
                    has_local_copy: { type: boolean, description: Whether a host has files that will replace it }
              only_in_store: { type: integer, description: How many of this host's sandboxes and snapshots and restored images are not on its disk }
              is_fetching: { type: boolean }
              fetch_error: { type: [string, 'null'] }
    Error:
      description: A refusal or a failure
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            required: [error]
            properties: { error: { $ref: '#/components/schemas/Error' } }
    Sandbox:
      description: The sandbox
      content: { application/json: { schema: { $ref: '#/components/schemas/Sandbox' } } }
    NewImage:
      description: The image
      content: { application/json: { schema: { $ref: '#/components/schemas/Image' } } }
    ImageProgress:
      description: For a caller that accepts this type. The last line is the image or an error.
      content: { application/x-ndjson: { schema: { $ref: '#/components/schemas/ImageEvent' } } }
    Text:
      description: Text
      content: { text/plain: { schema: { type: string } } }
    Command:
      description: The command
      content: { application/json: { schema: { $ref: '#/components/schemas/Command' } } }
    CommandOutput:
      description: Output and an ending, in the form that Accept names
      content:
        application/json: { schema: { $ref: '#/components/schemas/CommandResult' } }
        application/x-ndjson: { schema: { $ref: '#/components/schemas/CommandEvent' } }
        application/vnd.sandboxd.frames: {}
    FileBytes:
      description: The bytes
      content: { application/octet-stream: { schema: { type: string, format: binary } } }
    FileEntry:
      description: What is at the path now; 201 if it is new
      content: { application/json: { schema: { $ref: '#/components/schemas/FileEntry' } } }
    Volume:
      description: The volume
      content: { application/json: { schema: { $ref: '#/components/schemas/Volume' } } }
    Snapshot:
      description: The snapshot
      content: { application/json: { schema: { $ref: '#/components/schemas/Snapshot' } } }

  schemas:
    Error:
      type: object
      additionalProperties: false
      required: [code, message]
      properties:
        code: { type: string, description: Stable; docs/reference/api.md lists them }
        message: { type: string, description: The cause and the remedy }
        output: { type: string, description: The end of what a failed build has printed }
    ImageEvent:
      type: object
      additionalProperties: false
      required: [type]
      properties:
        type: { enum: [output, layer, heartbeat, image, error] }
        text: { type: string, description: 'Of `output`: steps, and what their commands print' }
        state: { enum: [coming, done, shared], description: 'Of `layer`, as are the next five' }
        index: { type: integer }
        count: { type: integer }
        digest: { type: string }
        bytes: { type: integer }
        total_bytes: { type: integer }
        image: { $ref: '#/components/schemas/Image' }
        error: { $ref: '#/components/schemas/Error' }
    StepLimits:
      type: object
      properties:
        policy: { type: string }
        resources: { type: object, description: As in a policy file }
        timeout: { $ref: '#/components/schemas/Timeout' }
        encoding: { enum: [base64], description: 'Of `dockerfile`, `dockerignore`, `secrets` and `script`' }
    DockerfileBuild:
      allOf: [$ref: '#/components/schemas/StepLimits']
      properties:
        file: { type: string, description: The Dockerfile's path in the context }
        dockerfile: { type: string, description: 'Its text, in place of the context''s' }
        dockerignore: { type: string, description: Likewise }
        args: { type: object, additionalProperties: { type: string } }
        target: { type: string }
        secrets: { type: object, additionalProperties: { type: string } }
        no_cache: { type: boolean, default: false }
    ScriptBuild:
      allOf: [$ref: '#/components/schemas/StepLimits']
      required: [script]
      properties:
        script: { type: string }
        from: { type: string, description: 'The base; by default the policy''s image' }
        env: { type: object, additionalProperties: { type: string } }
        workdir: { type: string }
    Name: { type: string, pattern: '^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$' }
    Time: { type: string, format: date-time }
    OptionalTime: { type: [string, 'null'], format: date-time }
    Duration: { type: [string, number], description: 'Seconds, or as in "1h30m"' }
    Timeout: { type: [string, number, 'null'], description: 'A deadline, that long from now' }
    DeadlineAction: { enum: [delete, stop, pause], default: delete }
    Labels: { type: object, maxProperties: 32, additionalProperties: { type: string } }
    CommandLine:
      description: A program and its arguments, or text for the shell
      oneOf: [{ type: array, minItems: 1, items: { type: string } }, { type: string }]

    NetworkAddition:
      type: object
      description: Joins the lists of `network`; docs/reference/network.md says how
      additionalProperties: false
      properties:
        allow: { type: array, items: { type: string } }
        deny: { type: array, items: { type: string } }
        inject: { type: array, items: { type: object } }

    ClientNetworkChange:
      type: object
      description: Replaces and resets only what was set under the same name; docs/reference/network.md says how
      additionalProperties: false
      required: [name]
      properties:
        name: { type: string }
        network_reset: { type: array, items: { enum: [mode, allow, deny, inject] } }
        network: { type: object }
        network_add: { $ref: '#/components/schemas/NetworkAddition' }

    Creation:
      type: object
      additionalProperties: false
      properties:
        name: { $ref: '#/components/schemas/Name' }
        reuse: { type: boolean, description: 'If the name is taken, wake that one and answer 200; 409 if it is not what is asked for' }
        policy: { type: [string, object], description: A name; root may give a whole policy }
        policy_name: { type: string, description: What to call a whole policy in listings }
        image: { type: string }
        snapshot: { type: string, description: 'In place of `image`; brings its own policy' }
        volumes: { $ref: '#/components/schemas/VolumeMounts' }
        checkpoints: { type: object, description: As in a policy file }
        resources: { type: object, description: As in a policy file }
        budget: { type: object, description: As in a policy file; a key may only tighten it }
        idle: { type: object, description: As in a policy file }
        env: { type: object, description: 'As in a policy file, but never expanded' }
        user: { type: [string, integer, 'null'], description: As in a policy file }
        services: { type: object, description: As in a policy file }
        startup: { type: [object, 'null'], description: As in a policy file }
        network: { type: object, description: As in a policy file; a key may only narrow it }
        network_add: { $ref: '#/components/schemas/NetworkAddition' }
        network_client: { $ref: '#/components/schemas/ClientNetworkChange' }
        labels: { $ref: '#/components/schemas/Labels' }
        entry:
          $ref: '#/components/schemas/CommandLine'
          description: Run in the background at each start, as the command `entry`; by default the image's own
        no_entry: { type: boolean, default: false, description: Do not run the image's command }
        timeout: { $ref: '#/components/schemas/Timeout' }
        on_timeout: { $ref: '#/components/schemas/DeadlineAction' }
        wait: { type: boolean, default: true, description: Answer only after `startup` and once the services are ready }

    Service:
      type: object
      additionalProperties: false
      required: [name, command, state, health, restarts, exit_code, message]
      properties:
        name: { type: string }
        command: { type: string, description: 'Its id among the commands, which leads to its output' }
        state: { enum: [starting, running, restarting, exited, failed, stopped, unknown] }
        health: { enum: [starting, healthy, unhealthy, null] }
        restarts: { type: integer, description: In this run }
        exit_code: { type: [integer, 'null'], description: Of its last ending }
        message: { type: [string, 'null'], description: Why that was a failure }

    Statistics:
      type: object
      required: [limits, cpu_ms, running_ms, memory_bytes, pids, disk_bytes]
      properties:
        limits:
          type: object
          additionalProperties: false
          required: [cpu, memory_bytes, pids, disk_bytes]
          properties:
            cpu: { type: number }
            memory_bytes: { type: integer }
            pids: { type: integer }
            disk_bytes: { type: integer }
        cpu_ms: { type: integer, description: Over all its runs }
        running_ms: { type: integer, description: 'Over all its runs, less pauses' }
        memory_bytes: { type: integer, description: With its page cache }
        pids: { type: integer, description: Processes and threads }
        disk_bytes: { type: integer, description: Of the host's disk }

    Sandbox:
      type: object
      allOf: [$ref: '#/components/schemas/Statistics']
      unevaluatedProperties: false
      required: [id, name, tenant, session, state, reason, image, snapshot, parent, policy, labels,
                 created_at, idle_since, deadline, on_timeout]
      properties:
        id: { type: string }
        name: { type: [string, 'null'], description: A session's sandbox has the session's id }
        tenant: { type: string }
        session: { type: [string, 'null'] }
        state: { enum: [starting, running, paused, stopping, stopped, deleting] }
        reason: { type: [string, 'null'], description: 'Why it last stopped, or failed to start' }
        image: { type: string }
        snapshot: { type: [string, 'null'], description: What it was made from }
        parent: { type: [string, 'null'], description: The id of the sandbox that it is a fork of }
        policy: { type: string }
        labels: { $ref: '#/components/schemas/Labels' }
        created_at: { $ref: '#/components/schemas/Time' }
        idle_since: { $ref: '#/components/schemas/OptionalTime', description: Null while it is in use or computes }
        deadline: { $ref: '#/components/schemas/OptionalTime' }
        on_timeout: { $ref: '#/components/schemas/DeadlineAction' }
        host: { type: string, description: 'With a store: the URL of the host that owns it, or its id' }
        stored: { type: boolean, description: 'With a store: it is stopped or asleep, and all its files are there' }
        services:
          type: array
          items: { $ref: '#/components/schemas/Service' }
          description: Left out where a listing shows another host's sandbox
        resolved_policy: { type: object }
        user: { type: string, description: 'With `resolved_policy`: who its commands run as' }
        entry: { type: array, items: { type: string } }
        backup_snapshot: { type: [string, 'null'], description: 'After a migration or a restore: the snapshot that has its old files' }

    Host:
      type: object
      additionalProperties: false
      required: [id, url, state, is_self, slots, live_sandboxes, sandboxes, unsaved_sandboxes]
      properties:
        id: { type: [string, 'null'] }
        url: { type: [string, 'null'] }
        state: { enum: [up, draining, down] }
        is_self: { type: boolean, description: It is the one that answers }
        slots: { type: integer, description: Its `max_sandboxes` }
        live_sandboxes: { type: integer }
        sandboxes: { type: integer }
        unsaved_sandboxes: { type: integer, description: 'Stopped or asleep, and not yet in the store' }

    Event:
      type: object
      description: docs/reference/events.md lists the kinds and their fields
      required: [event]
      properties:
        event: { type: string }
        time: { $ref: '#/components/schemas/Time' }
        sandbox: { type: string }
        sequence: { type: integer, description: In a sandbox's log; it rises }

    Session:
      type: object
      additionalProperties: false
      required: [id, environment, state]
      properties:
        id: { type: string }
        environment: { type: string }
        work: { type: [string, 'null'], description: The work item that it is served under }
        claimed_at: { $ref: '#/components/schemas/Time' }
        sandbox: { type: [string, 'null'] }
        sandbox_state: { type: [string, 'null'] }
        state: { enum: [connecting, working, waiting, idle, ending] }
        call: { type: [string, 'null'], description: The tool that is running or waiting }
        call_id: { type: [string, 'null'] }
        waiting_for: { type: [string, 'null'], description: What has to happen next }
        waiting_ms: { type: integer, description: For how long that has been so }
        lease_expires_in_ms: { type: integer, description: Unless a heartbeat gets through }
        cpu_ms: { type: integer }
        memory_bytes: { type: integer }
        disk_bytes: { type: integer }
        last_error: { type: [string, 'null'], description: Of a request or of its sandbox }

    TerminalSize:
      type: object
      additionalProperties: false
      properties:
        rows: { type: integer, minimum: 1, maximum: 65535 }
        columns: { type: integer, minimum: 1, maximum: 65535 }

    CommandRequest:
      type: object
      additionalProperties: false
      properties:
        command: { $ref: '#/components/schemas/CommandLine', description: Required without `image_command` }
        image_command: { type: boolean, description: "Run the image's Entrypoint and Cmd" }
        id:
          $ref: '#/components/schemas/Name'
          description: If a command has it, the answer is about that one, and nothing starts
        env: { type: object, description: On top of the policy's }
        user: { type: string, description: 'A name or UID, with any :GROUP' }
        workdir: { type: string }
        timeout: { type: [string, number, 'null'], description: A duration; none by default }
        input:
          type: [string, boolean]
          description: All of it, or true to send it later, which is the default on a terminal
        terminal:
          description: With true, 24 rows of 80 columns
          oneOf: [{ type: boolean }, { $ref: '#/components/schemas/TerminalSize' }]
        background: { type: boolean, description: Answer as soon as it has started }
        follow: { type: boolean, description: 'With `background`, answer with all its output instead' }

    CommandEnding:
      type: object
      description: All are null while it runs
      required: [ended, exit_code, signal, message]
      properties:
        ended: { enum: [exit, signal, timeout, memory, budget, killed, sandbox_gone, null] }
        exit_code: { type: [integer, 'null'], description: As a shell would give it }
        signal: { type: [integer, 'null'] }
        message: { type: [string, 'null'], description: What sandboxd has to add }

    CommandOffsets:
      type: object
      description: Where a later request for output would go on
      required: [stdout_offset, stderr_offset]
      properties:
        stdout_offset: { type: integer }
        stderr_offset: { type: integer }

    Command:
      type: object
      allOf: [$ref: '#/components/schemas/CommandEnding']
      unevaluatedProperties: false
      required:
        [id, command, user, background, terminal, pid, started_at, ended_at, stdout_bytes, stderr_bytes]
      properties:
        id: { $ref: '#/components/schemas/Name' }
        command: { type: string, description: 'As one would type it, up to 1 KiB' }
        user: { type: string }
        background: { type: boolean }
        terminal: { type: boolean }
        pid: { type: [integer, 'null'], description: In the sandbox }
        started_at: { $ref: '#/components/schemas/Time' }
        ended_at: { $ref: '#/components/schemas/OptionalTime' }
        stdout_bytes: { type: integer }
        stderr_bytes: { type: integer }

    CommandResult:
      type: object
      allOf: [$ref: '#/components/schemas/CommandEnding', $ref: '#/components/schemas/CommandOffsets']
      unevaluatedProperties: false
      required: [id, pid, stdout, stderr, truncated]
      properties:
        id: { $ref: '#/components/schemas/Name' }
        pid: { type: [integer, 'null'] }
        stdout: { type: string, description: At most the first 4 MiB }
        stderr: { type: string, description: At most the first 4 MiB }
        truncated: { type: boolean, description: Some of the output is missing }

    CommandEvent:
      type: object
      required: [type]
      unevaluatedProperties: false
      oneOf:
        - required: [id, pid]
          properties:
            type: { const: start }
            id: { $ref: '#/components/schemas/Name' }
            pid: { type: [integer, 'null'] }
        - required: [offset, size, text]
          properties:
            type: { enum: [stdout, stderr] }
            offset: { type: integer }
            size: { type: integer, description: The bytes that `text` stands for }
            text: { type: string }
        - required: [stream, offset, size]
          properties:
            type: { const: gap }
            stream: { enum: [stdout, stderr] }
            offset: { type: integer }
            size: { type: integer }
        - properties: { type: { const: heartbeat } }
        - allOf:
            [$ref: '#/components/schemas/CommandEnding', $ref: '#/components/schemas/CommandOffsets']
          properties: { type: { const: end } }

    EscapedPath:
      type: [string, 'null']
      description: Null unless the path is not UTF-8; then its true bytes, percent-encoded for a query
    FileEntry:
      type: object
      additionalProperties: false
      required: [name, path, escaped_path, type, size, mode, uid, gid, owner, group, modified_at, target]
      properties:
        name: { type: string }
        path: { type: string, description: Absolute }
        escaped_path: { $ref: '#/components/schemas/EscapedPath' }
        type: { enum: [file, directory, symlink, fifo, socket, device] }
        size: { type: integer, minimum: 0 }
        mode: { type: string, pattern: '^[0-7]{4}$' }
        uid: { type: integer }
        gid: { type: integer }
        owner: { type: [string, 'null'] }
        group: { type: [string, 'null'] }
        modified_at: { $ref: '#/components/schemas/Time' }
        target: { type: [string, 'null'], description: Of a link }
    FileEvent:
      type: object
      additionalProperties: false
      required: [event]
      properties:
        event: { enum: [ready, create, write, remove, rename, chmod, overflow, heartbeat, error] }
        path: { type: string }
        escaped_path: { $ref: '#/components/schemas/EscapedPath' }
        directory: { type: boolean }
        error: { $ref: '#/components/schemas/Error' }

    Port: { type: integer, minimum: 1, maximum: 65535 }
    Preview:
      type: object
      required: [id, sandbox, port, created_by, created_at, expires_at]
      properties:
        id: { type: string }
        sandbox: { type: string }
        port: { $ref: '#/components/schemas/Port' }
        created_by: { type: [string, 'null'], description: '`root`, or the id of the key that it ends with; null if that was not recorded' }
        created_at: { $ref: '#/components/schemas/Time' }
        expires_at: { $ref: '#/components/schemas/OptionalTime' }

    Snapshot:
      type: object
      additionalProperties: false
      required: [id, name, tenant, sandbox, kind, call, previous, policy, image, image_digest, layers,
                 disk_bytes, added_bytes, created_at, expires_at]
      properties:
        id: { type: string }
        name: { type: [string, 'null'] }
        tenant: { type: string }
        sandbox: { type: [string, 'null'], description: What it was taken of; null if it was imported }
        kind: { $ref: '#/components/schemas/SnapshotKind' }
        call: { type: [string, 'null'], description: The command or tool call that a checkpoint follows }
        previous: { type: [string, 'null'], description: The checkpoint before this one }
        policy: { type: [string, 'null'], description: What that ran under }
        image: { type: string }
        image_digest: { type: [string, 'null'] }
        layers: { type: integer, description: On top of the image's }
        stored: { type: boolean, description: 'With a store: all of it is there' }
        disk_bytes: { type: integer, description: 'Of the host''s disk, for all those layers, shared or not' }
        added_bytes: { type: integer, description: What it counts against its tenant }
        created_at: { $ref: '#/components/schemas/Time' }
        expires_at: { $ref: '#/components/schemas/OptionalTime' }

    SnapshotKind:
      enum: [manual, checkpoint, backup, fork]

    Volume:
      type: object
      additionalProperties: false
      required: [id, name, tenant, size_bytes, sandboxes, created_at]
      properties:
        id: { type: string }
        name: { type: string }
        tenant: { type: string }
        size_bytes: { type: integer }
        sandboxes: { type: array, items: { type: string }, description: The ids of those that mount it }
        created_at: { $ref: '#/components/schemas/Time' }
        host: { type: [string, 'null'], description: 'With a store: the URL of the host of a fleet that has it' }
        stored: { type: boolean, description: 'With a store: nothing has it mounted, and all its files are there' }

    VolumeMounts:
      type: array
      description: Added to the policy's, in place of any with the same target. An empty list is for none at all.
      maxItems: 8
      items:
        type: object
        additionalProperties: false
        required: [name, target]
        properties:
          name: { $ref: '#/components/schemas/Name' }
          target: { type: string }
          writable: { type: boolean, default: false }

    Image:
      type: object
      additionalProperties: false
      required: [name, id, tenant, shared, digest, size, layers, env, directory, created_at]
      properties:
        name: { type: string }
        id: { type: string, description: New whenever the image is replaced }
        tenant: { type: [string, 'null'], description: Null for one of root's }
        shared: { type: boolean, description: Whether every tenant may use it }
        digest: { type: [string, 'null'], description: Of its files; the same on every host }
        size: { type: integer, description: 'Bytes on disk, with layers that others share' }
        layers: { type: integer }
        env: { type: array, items: { type: string }, description: Each is NAME=value }
        directory: { type: [string, 'null'], description: Where commands start; null for /workspace }
        source: { type: [string, 'null'], description: 'The reference that it was pulled by, which names it too' }
        user: { type: [string, 'null'], description: 'Who commands run as; null for `user`' }
        entrypoint: { type: array, items: { type: string } }
        command: { type: array, items: { type: string } }
        stop_signal: { type: [string, 'null'] }
        labels: { type: object, additionalProperties: { type: string } }
        ports: { type: array, items: { type: string }, description: As in "80/tcp" }
        volumes: { type: array, items: { type: string } }
        shell: { type: array, items: { type: string }, description: For a Dockerfile that starts from it }
        on_build: { type: array, items: { type: string }, description: Likewise }
        healthcheck:
          type: [object, 'null']
          description: A number that is 0 stands for Docker's default
          additionalProperties: false
          properties:
            test: { type: array, items: { type: string } }
            interval_ms: { type: integer }
            timeout_ms: { type: integer }
            start_period_ms: { type: integer }
            start_interval_ms: { type: integer }
            retries: { type: integer }
        created_at: { type: string, format: date-time }

    Usage:
      type: object
      description: docs/reference/tenants.md says how each is measured
      required: [tenant, cpu_ms, running_ms, memory_mib_ms, disk_mib_ms, egress_bytes]
      properties:
        tenant: { type: string }
        cpu_ms: { type: integer, minimum: 0 }
        running_ms: { type: integer, minimum: 0 }
        memory_mib_ms: { type: integer, minimum: 0 }
        disk_mib_ms: { type: integer, minimum: 0 }
        egress_bytes: { type: integer, minimum: 0 }

    Tenant:
      type: object
      additionalProperties: false
      required: [name, limits, keys, snapshots, volumes, sandboxes, live_sandboxes, cpu, memory_bytes,
                 disk_bytes, month_cpu_ms]
      properties:
        name: { type: string }
        keys: { type: integer }
        snapshots: { type: integer }
        volumes: { type: integer }
        sandboxes: { type: integer }
        live_sandboxes: { type: integer, description: This and the rest count against `limits` }
        cpu: { type: number }
        memory_bytes: { type: integer }
        disk_bytes: { type: integer }
        month_cpu_ms: { type: integer }
        limits:
          type: [object, 'null']
          description: Null if the settings list it no more. A null ceiling is none.
          additionalProperties: false
          properties:
            policies: { type: array, items: { type: string } }
            max_sandboxes: { type: [integer, 'null'] }
            cpu: { type: [number, 'null'] }
            memory_bytes: { type: [integer, 'null'] }
            disk_bytes: { type: [integer, 'null'] }
            month_cpu_ms: { type: [integer, 'null'] }
            requests_per_second: { type: integer }
            max_requests: { type: integer }

    Key:
      type: object
      required: [id, tenant, created_at]
      properties:
        id: { type: string, description: The first 12 hex digits of the key's SHA-256 }
        tenant: { type: string }
        created_at: { $ref: '#/components/schemas/Time' }
