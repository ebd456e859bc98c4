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
      summary: Delete its keys, sandboxes and snapshots; `sandboxd tenant rm` adds its images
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
                      required: [snapshot_mib_ms]
                      properties: { snapshot_mib_ms: { type: integer } }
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

components:
  schemas:
    Usage:
      type: object
      description: docs/tenants.md says how each is measured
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
      required: [name, limits, keys, snapshots, sandboxes, live_sandboxes, cpu, memory_bytes,
                 disk_bytes, month_cpu_ms]
      properties:
        name: { type: string }
        keys: { type: integer }
        snapshots: { type: integer }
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
