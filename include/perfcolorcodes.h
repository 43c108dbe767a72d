/* SPDX-License-Identifier: MIT */
/* Colours for mark_perfometer(). Any other 0xRRGGBB value works too. */
#ifndef PERFCOLORCODES_H
#define PERFCOLORCODES_H

#define BLACK 0x000000
#define BLUE 0x0000ff
#define BROWN 0x8b4513
#define CYAN 0x00ffff
#define GRAY 0x808080
#define GREEN 0x00ff00
#define MAGENTA 0xff00ff
#define ORANGE 0xffc800
#define PINK 0xffafaf
#define PURPLE 0x800080
#define RED 0xff0000
#define WHITE 0xffffff
#define YELLOW 0xffff00

#endif
