/*
 * A sandbox that this host has, or that the directory says it owns. docs/architecture.md follows
 * one through its life. Each write to its record fails if the record has changed, so a former owner
 * can change nothing. The record stops being `current` before the sandbox may run.
 */
#pragma once

#include "api/commands/commands.h"
#include "parts.h"

/* owned_checkpoint.c's own. */
struct owned_checkpoint {
    char snapshot[ID_LENGTH + 1];
    cJSON *save; /* that is being made; it has `packs` once it is in the store */
    struct upload_base base;
    struct depot_call call;
    uint64_t not_before;
};

struct owned_sandbox {
    struct reconciler reconciler;
    char id[ID_LENGTH + 1];
    struct entry *entry; /* NULL while it is not in this host's registry */

    enum {
        START_NONE,
        START_FETCHING, /* its disk or its layers */
        START_ASKING,   /* the directory, to record it as live */
        START_CLEARED,  /* the launcher may start it */
    } start;
    struct need files;
    char *admitting; /* its tenant, while its admission is being written */
    bool awaits_turn;
    bool may_be_current; /* the last write that was sent says `current` */
    /*
     * A write that has failed may still land while the record has the revision that it expected.
     * `doubted` is that revision. Until it changes, the write is repeated and the local disk is
     * kept.
     */
    uint64_t written_over, doubted;
    enum {
        ENDS_AS_ON_THE_RECORD,
        ENDS_LOOSE,
        ENDS_TIED,
    } ends; /* whether its session last left a call with an undelivered result */

    /* owned_upload.c */
    struct launch trimming;
    /* The upload that the disk was trimmed for. Trimming again would change it mid-upload. */
    char trimmed[ID_LENGTH + 1];
    struct db_wait reading;
    struct buf rows;
    struct depot_call uploading;
    cJSON *upload; /* the record's next `save`; it has `packs` once it is in the store */
    struct upload_base base;
    char spoiled[ID_LENGTH + 1]; /* an object name not to use: the disk has changed since */
    uint64_t not_before;
    unsigned failures;

    struct owned_checkpoint checkpoint;

    /* owned_moves.c */
    bool is_being_given, is_copying, is_copied, is_forgotten, has_commands;
    struct depot_call fetching;
    char *deletion_notice; /* for its session, once it has been deleted; "" for nothing */
    char *session;
    struct db_wait forgetting;
};

/* owned_sandbox.c. The entry that tells this host to let go of it, or NULL. */
const cJSON *owned_eviction(const struct owned_sandbox *owned);

/* Whether a write that has failed may yet change its record. */
bool owned_is_in_doubt(const struct owned_sandbox *owned);

/* owned_record.c. Adds the steps that update the record. False if it is up to date. */
bool owned_publish(struct owned_sandbox *owned, const cJSON *old);
/* Its write has ended, so the tenant's next start may be admitted. */
void owned_end_turn(struct owned_sandbox *owned);

/* owned_upload.c */
void owned_upload(struct owned_sandbox *owned, const cJSON *record, bool is_awaited);
void owned_cancel_upload(struct owned_sandbox *owned);

/* owned_checkpoint.c. Gives the record's next `save`, once a checkpoint is ready to be that. */
const cJSON *owned_checkpoint_tend(struct owned_sandbox *owned, const cJSON *record);
void owned_checkpoint_close(struct owned_sandbox *owned);

/* owned_moves.c */
/* The host that it should go to, or NULL. */
const char *owned_next_owner(const struct owned_sandbox *owned);
void owned_give(struct owned_sandbox *owned, const cJSON *record, const char *next_owner);
/* Another host owns it now: deletes the local copy, or first keeps it as a snapshot. */
void owned_leave(struct owned_sandbox *owned, const cJSON *record);
void owned_adopt(struct owned_sandbox *owned, const cJSON *record);
/* It has been deleted here: deletes its record. */
void owned_withdraw(struct owned_sandbox *owned, const cJSON *record);
