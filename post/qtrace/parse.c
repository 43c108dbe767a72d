// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/qtrace/format.h"

#include <string.h>

#define VSID_BYTES 7
#define RPN_BYTES 4
#define DATA_MODES_SHIFT 12
#define INSN_MODES_SHIFT 8
#define MODE_RADIX 0
#define FLAGS3_PARTITION_TABLE 0x80
#define FLAGS3_PARTITION_ID 0x40
#define FLAGS3_PROCESS_ID 0x20

/* `at` may pass `size`: what lies beyond reads as zero, and the item is then cut. */
struct cursor {
	const uint8_t *bytes;
	size_t size;
	size_t at;
	bool malformed;
	bool has_flags3;
	uint16_t flags3;
};

static inline uint64_t take(struct cursor *cursor, size_t width)
{
	uint64_t value = 0;

	if (cursor->at + width <= cursor->size)
		for (size_t i = 0; i < width; i++)
			value = value << 8 | cursor->bytes[cursor->at + i];
	cursor->at += width;
	return value;
}

static inline void skip_if(struct cursor *cursor, bool present, size_t width)
{
	cursor->at += present ? width : 0;
}

static void skip_real_page(struct cursor *cursor, unsigned int modes_shift)
{
	unsigned int host = cursor->flags3 >> (modes_shift + 2) & 3;
	unsigned int guest = cursor->flags3 >> modes_shift & 3;
	size_t values = 0;

	if (cursor->has_flags3 && host == MODE_RADIX && guest != MODE_RADIX) {
		values = 4;
	} else if (cursor->has_flags3 && host == MODE_RADIX) {
		size_t entries = take(cursor, 1);
		size_t walks = take(cursor, 1);

		cursor->malformed |=
			cursor->at <= cursor->size && (entries > 4 || walks < 1 || walks > 5);
		values = walks <= 1 ? entries : walks * entries + 2 * walks - 1;
	}
	cursor->at += 8 * values + RPN_BYTES;
}

static void skip_registers(struct cursor *cursor, uint32_t version)
{
	/* General, floating-point, vector, vector-scalar and special registers. */
	static const uint8_t entry_bytes[] = { 9, 9, 18, 18, 10 };
	const size_t vector_scalar = 3;
	size_t total = 0;

	for (int direction = 0; direction < 2; direction++)
		for (size_t class = 0; class < sizeof(entry_bytes); class ++)
			if (class != vector_scalar || version >= QT_VERSION_WITH_VSX)
				total += take(cursor, 1) * entry_bytes[class];
	cursor->at += total;
}

static void parse_header(struct qt_parser *parser, struct cursor *cursor, struct qt_item *item)
{
	uint16_t flags = take(cursor, 2);

	cursor->malformed |= flags & QTH_UNKNOWN;
	skip_if(cursor, flags & QTH_MAGIC, 4);
	if (flags & QTH_VERSION)
		parser->version = take(cursor, 4);
	if (flags & QTH_ADDRESS)
		parser->next_address = take(cursor, 8);
	skip_if(cursor, flags & QTH_VSID, VSID_BYTES);
	if (flags & QTH_RPN)
		skip_real_page(cursor, INSN_MODES_SHIFT);
	skip_if(cursor, flags & QTH_PAGE_SIZE, 1);
	skip_if(cursor, flags & QTH_GUEST_PAGE_SIZE, 1);
	skip_if(cursor, cursor->flags3 & FLAGS3_PARTITION_TABLE, 8);
	skip_if(cursor, cursor->flags3 & FLAGS3_PARTITION_ID, 8);
	skip_if(cursor, cursor->flags3 & FLAGS3_PROCESS_ID, 4);
	if (flags & QTH_COMMENT) {
		size_t length = take(cursor, 2);

		item->stand_in = cursor->at + length <= cursor->size &&
				 length >= strlen(QT_STAND_IN_MARK) &&
				 !memcmp(cursor->bytes + cursor->at, QT_STAND_IN_MARK,
					 strlen(QT_STAND_IN_MARK));
		cursor->at += length;
	}
}

static void parse_record(struct qt_parser *parser, struct cursor *cursor, uint16_t flags1,
			 uint16_t flags2, struct qt_item *item)
{
	cursor->malformed |= flags1 & QT1_UNKNOWN || flags2 & (QT2_UNKNOWN | QT2_HEADER);
	item->address = parser->next_address;
	parser->next_address += 4;
	parser->after_prefix = !parser->after_prefix && qt_is_prefix(item->word);
	skip_if(cursor, flags1 & QT1_NODE, 1);
	if (flags1 & QT1_TERMINATION)
		item->exception = (take(cursor, 2) & 0xff) == QT_EXCEPTION;
	skip_if(cursor, flags1 & QT1_PROCESSOR, 1);
	item->has_data = flags1 & QT1_DATA_ADDRESS;
	if (item->has_data)
		item->data_address = take(cursor, 8);
	skip_if(cursor, flags1 & QT1_DATA_VSID, VSID_BYTES);
	if (flags1 & QT1_DATA_RPN)
		skip_real_page(cursor, DATA_MODES_SHIFT);

	size_t data_length = flags1 & QT1_DATA_LENGTH ? take(cursor, 1) : 0;

	skip_if(cursor, flags1 & QT1_DATA_VALUE, data_length);
	if (flags1 & QT1_NEXT_ADDRESS)
		parser->next_address = take(cursor, 8);
	skip_if(cursor, flags1 & QT1_NEXT_VSID, VSID_BYTES);
	if (flags1 & QT1_NEXT_RPN)
		skip_real_page(cursor, INSN_MODES_SHIFT);
	if (flags1 & QT1_REGISTERS)
		skip_registers(cursor, parser->version);
	skip_if(cursor, flags2 & QT2_SEQUENTIAL_RPN, RPN_BYTES);
	if (flags2 & QT2_SINGLE_BYTES)
		cursor->at += __builtin_popcount(flags2 & QT2_SINGLE_BYTES);
}

enum qt_result qt_parse(struct qt_parser *parser, const uint8_t *bytes, size_t size, size_t *used,
			struct qt_item *ret)
{
	struct cursor cursor = { .bytes = bytes, .size = size };
	struct qt_parser after = *parser;

	*ret = (struct qt_item){ .word = take(&cursor, 4) };

	uint16_t flags1 = take(&cursor, 2);
	uint16_t flags2 = flags1 & QT1_FLAGS2 ? take(&cursor, 2) : 0;

	cursor.has_flags3 = flags2 & QT2_FLAGS3;
	cursor.flags3 = cursor.has_flags3 ? take(&cursor, 2) : 0;
	if (cursor.at > size)
		return QT_CUT;
	/* The second word of a prefixed instruction may be zero too. */
	ret->is_header = !ret->word && !parser->after_prefix;
	if (!ret->is_header)
		parse_record(&after, &cursor, flags1, flags2, ret);
	else if (flags1 == QT1_FLAGS2 && (flags2 & ~QT2_FLAGS3) == QT2_HEADER)
		parse_header(&after, &cursor, ret);
	else
		return QT_MALFORMED;
	if (cursor.malformed)
		return QT_MALFORMED;
	if (cursor.at > size)
		return QT_CUT;
	*parser = after;
	*used = cursor.at;
	return QT_PARSED;
}
