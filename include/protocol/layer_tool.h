/*
 * How the layer tool is run. The launcher starts `sandboxd-layer WORD` as root of a scratch
 * sandbox whose root is empty and read-only, with no /proc or /dev, but for the new layer's
 * overlay at LAYER_TARGET and, if the request names one, a snapshot at LAYER_SOURCE. When the tool
 * fails, it writes the reason to standard error and exits with a status other than 0. The words:
 *
 *   unpack   Writes the tar stream on standard input (plain or compressed) as a root filesystem,
 *            furnishes it, and answers with the tree's digest. But if the stream is a bundle, an
 *            OCI layout or the work of `docker save`, it answers LAYER_IS_BUNDLE and lends out the
 *            files: to each path that it is sent, it replies with an errno value as an int, and
 *            after 0 with the open file. Once the socket closes it fails, so as to leave no layer.
 *   stack    As `apply`, for a layer of an OCI image, which needs no end marker. It answers with
 *            the digest of the decompressed stream.
 *   furnish  Furnishes the layers beneath, and makes the directories that standard input names:
 *            text the working directory or "", and strings the volumes.
 *   finish   The same, and it answers with the tree's digest.
 *   digest-changes  Answers with a digest of how the target differs from LAYER_SOURCE.
 *   place    Reads a frame with a file_order_put(), and puts those files in the target. They follow
 *            it, as a tar stream from `select` or as one file's bytes, or lie in LAYER_SOURCE.
 *            It answers only if the target then has a directory VOLUME_PART.
 *   prepare  Makes what a step needs to run, and for each text path and u32 whether it is a
 *            directory on standard input, a mount point. It answers with their real paths.
 *   context  Writes the tar stream on standard input, which may be empty, as a build's context.
 *   recipe   Completes the recipe_put() in the file on standard input from that, in place.
 *   fingerprint  Answers with the digest of what a file_order_put() takes from that.
 *   apply    Reads a tar stream of changes to the layers beneath, which may be empty but needs its
 *            end marker. As in an OCI layer, DIR/.wh.NAME removes NAME and DIR/.wh..wh..opq empties
 *            DIR, wherever they come in the stream, and neither touches what the stream itself
 *            brings. An entry replaces whatever had its name, but a directory merges with one. It
 *            keeps ACLs, file capabilities and user.* attributes.
 *   export   Writes how the snapshot differs from the target, which is its image, to standard
 *            output, as `apply` reads it. If that cannot be done, it finds out before it writes.
 *   diff     Writes how the snapshot differs from LAYER_BASE: for each path, in order,
 *            'A', 'C' or 'D', the path and a NUL. Standard input is as differences.h says.
 *   diff-archive  The same, in the form of `export`.
 *   carry    Lays the snapshot's /workspace and /home over the target's. It does the same for the
 *            other homes and for the directory that standard input names, but where the target
 *            has those too, only with what differs from the snapshot's image, at LAYER_BASE.
 *
 * An answer is one message on standard output, which is a SOCK_SEQPACKET socket.
 *
 * `sandboxd-layer pack DIR` runs on the host, and writes DIR as a tar stream to standard output.
 * When it fails, the reason goes to standard error and the stream lacks its end marker.
 * `pack-context DIR` does the same for any user, less what the .dockerignore on standard input
 * names.
 *
 * `sandboxd-layer select DIR` runs on the host too. It reads what `place` reads first, and writes
 * all that `place` reads. `fingerprint DIR` writes nothing. Both give the files' digest, or else
 * the reason for a failure, on standard error.
 *
 * `sandboxd-layer skill NAME VERSION keep|replace` runs in a session's sandbox, and makes the zip
 * on standard input into SANDBOX_SKILLS/NAME. With `keep`, a folder that it made for the same
 * VERSION stays as it is. `sandboxd-layer keep-skills NAME...` removes the other folders that it
 * made there. Both give the reason for a failure on standard error.
 *
 * `sandboxd-layer trust` runs as a sandbox's root, and makes the certificate on standard input
 * SANDBOX_CA_FILE and a part of SANDBOX_CA_BUNDLE. With none, it takes the last one out again.
 *
 * `sandboxd-layer files ...` does the file operations of the API and of `cp`; see protocol/files.h.
 */
#pragma once

#define LAYER_TARGET "/target"
#define LAYER_SOURCE "/source"
#define LAYER_BASE "/base"
#define LAYER_IS_BUNDLE "bundle"

/* The most that one archive may hold, and a disk with room for that. */
#define LAYER_MAX_ENTRIES 2000000
#define LAYER_MAX_BYTES (56ULL << 30)
#define LAYER_DISK_SIZE (64ULL << 30)

#define LAYER_EXIT_DAMAGED 3 /* the archive is damaged, and so worth fetching again */
#define LAYER_EXIT_NO_SPACE 4

#define SANDBOX_HOSTNAME "sandbox"
#define SANDBOX_WORKSPACE "/workspace"
#define SANDBOX_SKILLS SANDBOX_WORKSPACE "/skills"
#define SANDBOX_USER "user"
#define SANDBOX_CA_FILE "/usr/local/share/ca-certificates/sandboxd.crt"
#define SANDBOX_CA_BUNDLE "/etc/ssl/certs/ca-certificates.crt"
