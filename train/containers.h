// stb_ds's arrays and maps, with its symbols renamed so that a program can link its own copy too.
#ifndef TRAIN_CONTAINERS_H
#define TRAIN_CONTAINERS_H

#define stbds_arrfreef fg_stbds_arrfreef
#define stbds_arrgrowf fg_stbds_arrgrowf
#define stbds_hash_bytes fg_stbds_hash_bytes
#define stbds_hash_string fg_stbds_hash_string
#define stbds_hmdel_key fg_stbds_hmdel_key
#define stbds_hmfree_func fg_stbds_hmfree_func
#define stbds_hmget_key fg_stbds_hmget_key
#define stbds_hmget_key_ts fg_stbds_hmget_key_ts
#define stbds_hmput_default fg_stbds_hmput_default
#define stbds_hmput_key fg_stbds_hmput_key
#define stbds_rand_seed fg_stbds_rand_seed
#define stbds_shmode_func fg_stbds_shmode_func
#define stbds_stralloc fg_stbds_stralloc
#define stbds_strreset fg_stbds_strreset

#include <stb_ds.h>

#endif
