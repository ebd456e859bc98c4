paths:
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
      summary: Make sandboxes with its files, its policy and its entry command; all, or none
      requestBody:
        content:
          application/json:
            schema:
              type: object
              description: But for `count`, these mean what they do for a new sandbox
              additionalProperties: false
              properties:
                count: { type: integer, minimum: 1, maximum: 1000, default: 1 }
                policy: { type: [string, object] }
                policy_name: { type: string }
                resources: { type: object }
                budget: { type: object }
                idle: { type: object }
                env: { type: object }
                user: { type: string }
                startup: { type: [object, 'null'] }
                network: { type: object }
                labels: { $ref: '#/components/schemas/Labels' }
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
      summary: End its processes and move it to another image, with its /workspace and /home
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

  /v1/snapshots:
    get:
      operationId: listSnapshots
      summary: List snapshots, the oldest first
      parameters:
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
      summary: Its changes to its image, as the tar archive that docs/snapshots.md describes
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

components:
  parameters:
    snapshot:
      name: snapshot
      in: path
      required: true
      description: An id or a name
      schema: { type: string }

  responses:
    Snapshot:
      description: The snapshot
      content: { application/json: { schema: { $ref: '#/components/schemas/Snapshot' } } }

  schemas:
    Snapshot:
      type: object
      additionalProperties: false
      required: [id, name, tenant, sandbox, policy, image, image_digest, layers, disk_bytes, created_at]
      properties:
        id: { type: string }
        name: { type: [string, 'null'] }
        tenant: { type: string }
        sandbox: { type: [string, 'null'], description: What it was taken of; null if it was imported }
        policy: { type: [string, 'null'], description: What that ran under }
        image: { type: string }
        image_digest: { type: [string, 'null'] }
        layers: { type: integer, description: On top of the image's }
        disk_bytes: { type: integer, description: 'Of the host''s disk, for all those layers' }
        created_at: { $ref: '#/components/schemas/Time' }
