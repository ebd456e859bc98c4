paths:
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

components:
  parameters:
    command:
      name: command
      in: path
      required: true
      description: A command's id
      schema: { type: string }

  responses:
    Command:
      description: The command
      content: { application/json: { schema: { $ref: '#/components/schemas/Command' } } }
    CommandOutput:
      description: Output and an ending, in the form that Accept names
      content:
        application/json: { schema: { $ref: '#/components/schemas/CommandResult' } }
        application/x-ndjson: { schema: { $ref: '#/components/schemas/CommandEvent' } }
        application/vnd.sandboxd.frames: {}

  schemas:
    TerminalSize:
      type: object
      additionalProperties: false
      properties:
        rows: { type: integer, minimum: 1, maximum: 65535 }
        columns: { type: integer, minimum: 1, maximum: 65535 }

    CommandRequest:
      type: object
      additionalProperties: false
      required: [command]
      properties:
        command: { $ref: '#/components/schemas/CommandLine' }
        id:
          $ref: '#/components/schemas/Name'
          description: If a command has it, the answer is about that one, and nothing starts
        env: { type: object, description: On top of the policy's }
        user: { type: string, description: 'A name, or UID[:GID]' }
        workdir: { type: string }
        timeout: { type: [string, number, 'null'], description: A duration; none by default }
        input:
          type: [string, boolean]
          description: All of it, or true to send it later, which is the default on a terminal
        terminal:
          description: With true, 24 rows of 80 columns
          oneOf: [{ type: boolean }, { $ref: '#/components/schemas/TerminalSize' }]
        background: { type: boolean, description: Answer as soon as it has started }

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
