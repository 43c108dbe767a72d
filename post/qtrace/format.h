/* SPDX-License-Identifier: GPL-3.0-or-later */
/* The qtrace file format, whose integers are all big-endian, and a parser for it. */
#ifndef POST_QTRACE_FORMAT_H
#define POST_QTRACE_FORMAT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define QT_VERSION 0x07010000
#define QT_VERSION_WITH_VSX 0x07000000
/* No header or record is longer. */
#define QT_MAX_ITEM_BYTES (128 << 10)

enum qt_flags1 {
	QT1_NOT_SEQUENTIAL = 0x8000,
	QT1_NODE = 0x4000,
	QT1_TERMINATION = 0x2000,
	QT1_PROCESSOR = 0x1000,
	QT1_DATA_ADDRESS = 0x0800,
	QT1_DATA_VSID = 0x0400,
	QT1_DATA_RPN = 0x0200,
	QT1_DATA_LENGTH = 0x0100,
	QT1_DATA_VALUE = 0x0080,
	QT1_NEXT_ADDRESS = 0x0040,
	QT1_NEXT_VSID = 0x0020,
	QT1_NEXT_RPN = 0x0010,
	QT1_REGISTERS = 0x0008,
	QT1_FLAGS2 = 0x0001,
	QT1_UNKNOWN = 0x0006,
};

enum qt_flags2 {
	QT2_SEQUENTIAL_RPN = 0x4000,
	QT2_DATA_PAGE_SIZE = 0x0100,
	/* An error code and five page sizes, of a byte each. */
	QT2_SINGLE_BYTES = 0x1000 | 0x0200 | QT2_DATA_PAGE_SIZE | 0x0020 | 0x0008 | 0x0004,
	QT2_HEADER = 0x0002,
	QT2_FLAGS3 = 0x0001,
	QT2_UNKNOWN = 0xacd0,
};

enum qt_header_flags {
	QTH_MAGIC = 0x8000,
	QTH_VERSION = 0x4000,
	QTH_ADDRESS = 0x2000,
	QTH_VSID = 0x1000,
	QTH_RPN = 0x0800,
	QTH_PAGE_SIZE = 0x0040,
	QTH_GUEST_PAGE_SIZE = 0x0010,
	QTH_COMMENT = 0x0002,
	QTH_UNKNOWN = 0x07ad,
};

enum qt_termination {
	QT_UNCONDITIONAL = 0x08,
	QT_EXCEPTION = 0x10,
	QT_CONDITIONAL = 0x80,
};

/* Opens the header comment of a file whose words only stand in for another architecture's. */
#define QT_STAND_IN_MARK "pitrace stand-in"

struct qt_parser {
	uint64_t next_address;
	uint32_t version;
	bool after_prefix;
};

struct qt_item {
	bool is_header;
	bool stand_in; /* Of a header. */
	bool has_data;
	bool exception;
	uint32_t word;
	uint64_t address;
	uint64_t data_address;
};

enum qt_result {
	QT_PARSED,
	QT_CUT,
	QT_MALFORMED
};

static inline bool qt_is_prefix(uint32_t word)
{
	return word >> 26 == 1;
}

/* Parses one header or record. Only QT_PARSED changes the parser and sets *used. */
enum qt_result qt_parse(struct qt_parser *parser, const uint8_t *bytes, size_t size, size_t *used,
			struct qt_item *ret);

#endif
