paths:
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
        - { name: depth, in: query, schema: { type: integer, minimum: 1, maximum: 256, default: 1 } }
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

components:
  parameters:
    file_path:
      name: path
      in: query
      required: true
      description: Any bytes but NUL; a relative one starts at the sandbox's working directory
      schema: { type: string }
    file_user:
      name: user
      in: query
      description: A name, UID or UID:GID, in place of the sandbox's user
      schema: { type: string }
    file_mode: { name: mode, in: query, description: In octal, schema: { type: string, pattern: '^[0-7]+$' } }
    file_follow: { name: follow, in: query, description: A link at the end of the path, schema: { type: boolean } }
    file_recursive: { name: recursive, in: query, description: All that is beneath it too, schema: { type: boolean } }

  responses:
    FileBytes:
      description: The bytes
      content: { application/octet-stream: { schema: { type: string, format: binary } } }
    FileEntry:
      description: What is at the path now; 201 if it is new
      content: { application/json: { schema: { $ref: '#/components/schemas/FileEntry' } } }

  schemas:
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
