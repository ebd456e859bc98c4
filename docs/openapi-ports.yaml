paths:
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
          description: docs/ports.md describes the two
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

components:
  schemas:
    Port: { type: integer, minimum: 1, maximum: 65535 }
    Preview:
      type: object
      required: [id, sandbox, port, created_at, expires_at]
      properties:
        id: { type: string }
        sandbox: { type: string }
        port: { $ref: '#/components/schemas/Port' }
        created_at: { $ref: '#/components/schemas/Time' }
        expires_at: { $ref: '#/components/schemas/OptionalTime' }
