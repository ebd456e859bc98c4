/* Translates the E2B SDK's requests. docs/reference/e2b.md lists what each call does. */
#pragma once

#include "api/sandboxes.h"
#include "e2b/e2b.h"

/* A sandbox that is made here keeps what E2B knows of it in labels. */
#define OWN_LABELS "e2b."
#define LABEL_TEMPLATE OWN_LABELS "template"
#define LABEL_PUBLIC OWN_LABELS "public"           /* its ports need no token */
#define LABEL_AUTO_RESUME OWN_LABELS "auto-resume" /* the timeout that a use wakes it for */

#define DEFAULT_TIMEOUT_SECONDS 300
#define MAX_TIMEOUT_SECONDS (MAX_DURATION_MS / 1000)

static inline bool e2b_made(const struct entry *entry)
{
    return json_get(entry->labels, LABEL_TEMPLATE) != NULL;
}

/* access.c. The first two are a route's `admit`: by an API key, and by a sandbox's token. */
int e2b_admit_key(struct exchange *exchange);
int e2b_admit_token(struct exchange *exchange);
/* The message of an error with that native code, for the caller to free. */
char *e2b_word_error(const char *code, const char *message);
/* Whether E2B would call it running. If not, it calls it paused. */
bool e2b_is_running(const struct entry *entry);
/* The token's sandbox, for a use that may wake it. Otherwise it fails the exchange. */
struct sandbox *e2b_use_sandbox(struct exchange *exchange);
/* The id that the caller knows it by, for the caller to free. It may hold a secret. */
char *e2b_id(const struct exchange *exchange, const struct entry *entry);
/* Likewise, what getHost() puts after that. */
char *e2b_domain(const struct exchange *exchange, const struct entry *entry);
/* What the SDK needs to reach it, tokens included. */
cJSON *e2b_introduce(const struct exchange *exchange, const struct entry *entry);
void e2b_check_health(struct exchange *exchange);
/* The Host of getHost(): "PORT-ID.domain", with any secret after the id. */
void e2b_identify_port(const struct exchange *exchange, struct subject *subject);
bool e2b_has_port_host(const struct exchange *exchange);
void e2b_reach_port(struct exchange *exchange);

/* sandboxes.c */
exchange_translator e2b_confirm; /* answers 204 */
void e2b_identify_new(const struct exchange *exchange, struct subject *subject);
bool e2b_find_needs(const struct exchange *exchange, struct sandbox_needs *needs);
void e2b_create(struct exchange *exchange);
void e2b_fork(struct exchange *exchange);
void e2b_connect(struct exchange *exchange);
void e2b_pause(struct exchange *exchange);
void e2b_set_timeout(struct exchange *exchange);

/* network.c */
/* Adds "network_client" to a native request. `json` may be NULL. */
int e2b_translate_network(const cJSON *json, bool allows_internet, cJSON *request, bool *is_public,
                          struct err *e);
cJSON *e2b_describe_network(const struct entry *entry);
void e2b_update_network(struct exchange *exchange);

/* listings.c */
cJSON *e2b_identify(const struct exchange *exchange, const struct entry *entry);
void e2b_show(struct exchange *exchange);
void e2b_list(struct exchange *exchange);
void e2b_measure(struct exchange *exchange);
void e2b_take_snapshot(struct exchange *exchange);
void e2b_list_snapshots(struct exchange *exchange);

/* processes.c */
void e2b_start_process(struct exchange *exchange);
void e2b_connect_process(struct exchange *exchange);

/* orders.c */
void e2b_list_processes(struct exchange *exchange);
void e2b_signal_process(struct exchange *exchange);
void e2b_resize_process(struct exchange *exchange);
void e2b_send_input(struct exchange *exchange);
void e2b_close_input(struct exchange *exchange);
void e2b_stream_input(struct exchange *exchange);

/* files.c */
extern const struct field_type field_e2b_path; /* char *, which stays NULL for an empty one */
/* A path as the layer tool takes it with FILES_FROM_HOME. NULL is the home itself. */
const char *e2b_path(const char *path);
void e2b_stat(struct exchange *exchange);
void e2b_list_directory(struct exchange *exchange);
void e2b_make_directory(struct exchange *exchange);
void e2b_move(struct exchange *exchange);
void e2b_remove(struct exchange *exchange);
void e2b_watch(struct exchange *exchange);

/* transfers.c */
void e2b_download(struct exchange *exchange);
void e2b_upload(struct exchange *exchange);
