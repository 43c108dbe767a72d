/* SPDX-License-Identifier: MIT */
#ifndef COMMON_LINKS_H
#define COMMON_LINKS_H

/*
 * The file that writing to `path` would reach, or `path` itself when there is none yet. NULL sets
 * errno. Unlike realpath(), it refuses a link that the kernel would not follow, such as another
 * user's in /tmp.
 */
char *links_follow(const char *path);

#endif
