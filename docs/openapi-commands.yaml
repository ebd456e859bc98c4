paths:
  /v1/sandboxes/{sandbox}/commands:
    parameters: [$ref: '#/components/parameters/sandbox']
    post:
      operationId: runCommand
      summary: Run a command, waking the sandbox if need be
      requestBody:
        content: { application/json: { schema: { type: object, required: [command] } } }
      responses:
        '200':
          description: How it ended, and its output
          content:
            application/json:
              schema: { type: object, required: [id, ended, exit_code, stdout, stderr] }
        default: { $ref: '#/components/responses/Error' }
