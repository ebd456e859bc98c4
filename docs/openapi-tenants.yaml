paths:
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

components:
  schemas:
    Key:
      type: object
      required: [id, tenant, created_at]
      properties:
        id: { type: string, description: The first 12 hex digits of the key's SHA-256 }
        tenant: { type: string }
        created_at: { $ref: '#/components/schemas/Time' }
