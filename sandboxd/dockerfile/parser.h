/* A Dockerfile's text as instructions. Variables are not put in yet. */
#pragma once

#include "base/buf.h"
#include "base/err.h"
#include "base/mem.h"

enum keyword {
    KEYWORD_ADD,
    KEYWORD_ARG,
    KEYWORD_CMD,
    KEYWORD_COPY,
    KEYWORD_ENTRYPOINT,
    KEYWORD_ENV,
    KEYWORD_EXPOSE,
    KEYWORD_FROM,
    KEYWORD_HEALTHCHECK,
    KEYWORD_LABEL,
    KEYWORD_MAINTAINER,
    KEYWORD_ONBUILD,
    KEYWORD_RUN,
    KEYWORD_SHELL,
    KEYWORD_STOPSIGNAL,
    KEYWORD_USER,
    KEYWORD_VOLUME,
    KEYWORD_WORKDIR,
    KEYWORD_COUNT,
};

struct here_document {
    char *name;
    char *text; /* as it was written */
    bool expands, strips_tabs;
};

struct instruction {
    enum keyword keyword;
    unsigned line;
    char *text;           /* its lines as one, and then any here-documents */
    struct strings flags; /* "name=value" or "name", each known to its keyword */
    char *rest;           /* what follows them */
    struct here_document *documents;
    size_t document_count;
};

struct dockerfile {
    char escape;
    struct instruction *instructions;
    size_t count;
    unsigned line; /* of a failure */
};

/* Start `file` as {0}, and free it after a failure too. */
int dockerfile_parse(struct span text, struct dockerfile *file, struct err *e);
void dockerfile_free(struct dockerfile *file);

/* Adds the items if the text is a JSON array of strings, and otherwise is false. */
bool parse_array(const char *text, struct strings *items);
/* Less its leading tabs, if it asks for that. */
char *here_document_text(const struct here_document *document);

#define auto_dockerfile __attribute__((cleanup(dockerfile_free)))
