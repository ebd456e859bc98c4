paths:
  /v1/images:
    get:
      operationId: listImages
      summary: List the shared images and the tenant's own, by name
      description: A tenant's own image hides a shared one of the same name.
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

components:
  schemas:
    Image:
      type: object
      additionalProperties: false
      required: [name, id, tenant, digest, size, layers, env, directory, created_at]
      properties:
        name: { type: string }
        id: { type: string, description: New whenever the image is replaced }
        tenant: { type: [string, 'null'], description: Null for a shared image }
        digest: { type: [string, 'null'], description: Of its files; the same on every host }
        size: { type: integer, description: 'Bytes on disk, with layers that others share' }
        layers: { type: integer }
        env: { type: array, items: { type: string }, description: Each is NAME=value }
        directory: { type: [string, 'null'], description: Where commands start; null for /workspace }
        created_at: { type: string, format: date-time }
