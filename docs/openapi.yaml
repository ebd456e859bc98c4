openapi: 3.1.0
info:
  title: sandboxd
  version: '1'
  description: Sandboxes on your own host. docs/api.md explains keys, errors and limits.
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
      responses:
        '204': { description: It is gone }
        default: { $ref: '#/components/responses/Error' }

  /v1/sandboxes/{sandbox}/start:
    parameters: [$ref: '#/components/parameters/sandbox']
    post:
      operationId: startSandbox
      summary: Wake it, and wait until it is ready, which for a new one is after `startup`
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
        default: { $ref: '#/components/responses/Error' }

  /healthz:
    get:
      operationId: getHealth
      summary: Whether the queues are being drained
      security: []
      responses:
        '200': { $ref: '#/components/responses/Text' }
        '503': { $ref: '#/components/responses/Text' }

  /metrics:
    get:
      operationId: getMetrics
      summary: Metrics for Prometheus
      security: []
      responses:
        '200': { $ref: '#/components/responses/Text' }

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

  responses:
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
    Text:
      description: Text
      content: { text/plain: { schema: { type: string } } }

  schemas:
    Error:
      type: object
      additionalProperties: false
      required: [code, message]
      properties:
        code: { type: string, description: Stable; docs/api.md lists them }
        message: { type: string, description: The cause and the remedy }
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

    Creation:
      type: object
      additionalProperties: false
      properties:
        name: { $ref: '#/components/schemas/Name' }
        reuse: { type: boolean, description: 'If the name is taken, wake that one and answer 200' }
        policy: { type: [string, object], description: A name; root may give a whole policy }
        policy_name: { type: string, description: What to call a whole policy in listings }
        image: { type: string }
        snapshot: { type: string, description: 'In place of `image`; brings its own policy' }
        resources: { type: object, description: As in a policy file }
        budget: { type: object, description: As in a policy file; a key may only tighten it }
        idle: { type: object, description: As in a policy file }
        env: { type: object, description: As in a policy file }
        user: { type: string, description: As in a policy file }
        startup: { type: [object, 'null'], description: As in a policy file }
        network: { type: object, description: As in a policy file }
        labels: { $ref: '#/components/schemas/Labels' }
        entry:
          $ref: '#/components/schemas/CommandLine'
          description: Run in the background at each start, as the command `entry`
        timeout: { $ref: '#/components/schemas/Timeout' }
        on_timeout: { $ref: '#/components/schemas/DeadlineAction' }
        wait: { type: boolean, default: true, description: Answer only after `startup` }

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
      required: [id, name, tenant, session, state, reason, image, snapshot, policy, labels,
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
        policy: { type: string }
        labels: { $ref: '#/components/schemas/Labels' }
        created_at: { $ref: '#/components/schemas/Time' }
        idle_since: { $ref: '#/components/schemas/OptionalTime', description: Null while in use }
        deadline: { $ref: '#/components/schemas/OptionalTime' }
        on_timeout: { $ref: '#/components/schemas/DeadlineAction' }
        resolved_policy: { type: object }
        entry: { type: array, items: { type: string } }

    Event:
      type: object
      description: docs/operations.md lists the kinds and their fields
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
