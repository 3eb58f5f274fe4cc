/* The calls of WaitIO, over Slabwire. Link with -lwaitio, and set SLABWIRE_COUPLING, WAITIO_NPB and WAITIO_PBID.
 * Calls return 0, or else a negative number after they have printed the cause. */
#ifndef WAITIO_H
#define WAITIO_H

/* Programs written for WaitIO expect this header to include these two. */
#include <stdio.h>
#include <stdlib.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct waitio_group *waitio_group_t;
typedef struct waitio_req {
    int opaque[22];
} waitio_req_t;

/* Nonzero if that rank of that parallel block is a member. */
typedef int (*waitio_filter_func_t)(int pbid, int rank);

/* The filter that accepts every rank. It is declared in this way so that a program may also define its own, even as static.
 * C++ refuses a static one, so such a program must define WAITIO_OWN_TRUEF. */
#if !defined(WAITIO_OWN_TRUEF) && defined(__GNUC__)
extern __inline__ __attribute__((__gnu_inline__)) int truef(int pbid, int rank) { return (void)pbid, (void)rank, 1; }
#elif !defined(WAITIO_OWN_TRUEF)
int truef(int pbid, int rank);
#endif

/* Waits for all blocks, for at most `timeout` seconds; with 0, for ever. */
int waitio_init(int timeout);
int waitio_finalize(void);
int waitio_get_nprocs(int *per_pb);
int waitio_pb_size(int *npb);
int waitio_pb_rank(int *pbid);

/* Each block has a filter, or NULL for no members, and a key by which the blocks are sorted. NULL on failure. */
waitio_group_t waitio_create_group(int gid, waitio_filter_func_t filters[], int order[]);
/* The rank is -1 for a process that is not a member. */
int waitio_group_rank(waitio_group_t group, int *rank);
int waitio_group_size(waitio_group_t group, int *size);
int waitio_group_ismember(waitio_group_t group);

int waitio_isend(waitio_group_t group, int dst, const void *buf, size_t bytes, unsigned long tag, waitio_req_t *request);
int waitio_irecv(waitio_group_t group, int src, void *buf, size_t bytes, unsigned long tag, waitio_req_t *request);
int waitio_wait(waitio_req_t *request);
/* Returns 1 while the request is under way. */
int waitio_test(waitio_req_t *request);

#ifdef __cplusplus
}
#endif
#endif
