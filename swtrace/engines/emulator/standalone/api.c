/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/emulator/standalone/api.h"

#include <glib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "libnrm/isa/arch.h"

/* The versions that changed something for us. */
enum {
	VERSION_REGISTERS = 2,
	VERSION_COPIES_BYTES = 3,
	VERSION_USER_DATA = 7, /* A callback gets no plugin id, and a last argument instead. */
};

/* The special registers lie after the general ones, and within this many words. */
#define FIRST_SPECIAL_WORD 41
#define CPU_STATE_WORDS 2048

struct register_description {
	void *handle;
	const char *name;
	const char *feature;
};

#pragma GCC visibility push(default)
__attribute__((weak)) GArray *qemu_plugin_get_registers(void);
/* What it returns differs between versions; the buffer says enough. */
__attribute__((weak)) void qemu_plugin_read_register(void *handle, GByteArray *buffer);
/* Functions of qemu_api.h, as later versions declare them. */
typedef void registration_fn(uint64_t plugin, void *callback, void *data);
registration_fn later_tb_trans __asm__("qemu_plugin_register_vcpu_tb_trans_cb");
registration_fn later_syscall __asm__("qemu_plugin_register_vcpu_syscall_cb");
registration_fn later_syscall_ret __asm__("qemu_plugin_register_vcpu_syscall_ret_cb");
registration_fn later_reset __asm__("qemu_plugin_reset");
size_t later_insn_data(const struct qemu_plugin_insn *insn, void *out,
		       size_t size) __asm__("qemu_plugin_insn_data");
#pragma GCC visibility pop

QEMU_API int qemu_plugin_version = QEMU_API_VERSION;
THREAD_LOCAL const uint64_t *api_cpu_state;

static uint64_t plugin_id;
static int version;
static bool big_endian;
static struct api_callbacks callbacks, next_callbacks;
static uint16_t words[REGISTER_COUNT];
static GHashTable *descriptions; /* By name. */
static const struct register_description *described[REGISTER_COUNT];

/* QEMU checks the version before it calls us, so swtrace names it on QEMU's command line. */
__attribute__((constructor)) static void claim_version(int argc, char **argv)
{
	for (int i = 1; i + 1 < argc; i++) {
		const char *option = strstr(argv[i + 1], ",interface=");

		if (option && strcmp(argv[i], "-plugin") == 0) {
			qemu_plugin_version = (int)strtol(strchr(option, '=') + 1, NULL, 10);
			return;
		}
	}
}

const char *api_argument(int argc, char **argv, const char *name)
{
	size_t length = strlen(name);

	for (int i = 0; i < argc; i++) {
		if (strncmp(argv[i], name, length) == 0 && argv[i][length] == '=')
			return argv[i] + length + 1;
	}
	return "";
}

bool api_start(uint64_t id, const struct qemu_api_info *info, int argc, char **argv)
{
	static const struct isa *const known[] = { &isa_x86_64, &isa_ppc64le, &isa_ppc64,
						   &isa_aarch64 };

	plugin_id = id;
	version = info->version;
	for (size_t i = 0; i < G_N_ELEMENTS(known); i++) {
		if (strcmp(nrm_arch_name(known[i]->arch), api_argument(argc, argv, "arch")) == 0)
			isa = known[i];
	}
	if (!isa) {
		fprintf(stderr, "the plugin needs arch=x86_64, ppc64le, ppc64 or aarch64\n");
		return false;
	}
	if (!*api_argument(argc, argv, "shared")) {
		fprintf(stderr, QEMU_PROBE_PASSED "\n");
		return false;
	}
	big_endian = nrm_arch_find(isa->arch)->big_endian;
	for (unsigned int i = 0; i < REGISTER_COUNT; i++)
		words[i] = isa->word_of(i);
	return true;
}

static void translate(uint64_t id UNUSED, struct qemu_plugin_tb *tb)
{
	callbacks.translate(tb);
}

static void enter_syscall_lately(unsigned int cpu UNUSED, int64_t number, uint64_t a1, uint64_t a2,
				 uint64_t a3, uint64_t a4, uint64_t a5, uint64_t a6)
{
	callbacks.enter_syscall(number, (const uint64_t[]){ a1, a2, a3, a4, a5, a6 });
}

static void enter_syscall(uint64_t id UNUSED, unsigned int cpu, int64_t number, uint64_t a1,
			  uint64_t a2, uint64_t a3, uint64_t a4, uint64_t a5, uint64_t a6,
			  uint64_t a7 UNUSED, uint64_t a8 UNUSED)
{
	enter_syscall_lately(cpu, number, a1, a2, a3, a4, a5, a6);
}

static void leave_syscall_lately(unsigned int cpu UNUSED, int64_t number, int64_t result)
{
	callbacks.leave_syscall(number, result);
}

static void leave_syscall(uint64_t id UNUSED, unsigned int cpu, int64_t number, int64_t result)
{
	leave_syscall_lately(cpu, number, result);
}

#define LISTEN(event, early, late)                                                              \
	(version < VERSION_USER_DATA ? qemu_plugin_register_vcpu_##event##_cb(plugin_id, early) \
				     : later_##event(plugin_id, late, NULL))

void api_listen(const struct api_callbacks *wanted)
{
	callbacks = *wanted;
	if (callbacks.translate)
		LISTEN(tb_trans, translate, callbacks.translate);
	if (callbacks.enter_syscall)
		LISTEN(syscall, enter_syscall, enter_syscall_lately);
	if (callbacks.leave_syscall)
		LISTEN(syscall_ret, leave_syscall, leave_syscall_lately);
}

static void listen_again(void)
{
	api_listen(&next_callbacks);
}

void api_start_over(const struct api_callbacks *wanted)
{
	next_callbacks = *wanted;
	later_reset(plugin_id, listen_again, NULL);
}

void api_read_insn(const struct qemu_plugin_insn *insn, struct qemu_insn *ret)
{
	size_t length = qemu_plugin_insn_size(insn);

	*ret = (struct qemu_insn){ .length = MIN(length, sizeof(ret->bytes)) };
	if (version >= VERSION_COPIES_BYTES)
		later_insn_data(insn, ret->bytes, ret->length);
	else
		memcpy(ret->bytes, qemu_plugin_insn_data(insn), ret->length);
}

void api_before_insn(struct qemu_plugin_insn *insn, qemu_exec_fn *fn, const void *data)
{
	qemu_plugin_register_vcpu_insn_exec_cb(insn, fn, QEMU_API_READS_REGISTERS, (void *)data);
}

bool api_has_registers(void)
{
	return version >= VERSION_REGISTERS;
}

/* Only a running CPU can be asked, and all have the same registers. The list is kept for good. */
static void describe_registers(void)
{
	static size_t done;
	GArray *list;

	if (!g_once_init_enter(&done))
		return;
	list = qemu_plugin_get_registers();
	descriptions = g_hash_table_new(g_str_hash, g_str_equal);
	for (unsigned int i = 0; i < list->len; i++) {
		/* Later versions have more members. */
		struct register_description *description =
			(void *)(list->data + (size_t)i * g_array_get_element_size(list));

		g_hash_table_insert(descriptions, (void *)description->name, description);
	}
	for (unsigned int i = 0; i < REGISTER_COUNT; i++)
		described[i] =
			isa->names[i] ? g_hash_table_lookup(descriptions, isa->names[i]) : NULL;
	g_once_init_leave(&done, 1);
}

static const GByteArray *read_register(const struct register_description *description)
{
	static GPrivate buffers = G_PRIVATE_INIT((GDestroyNotify)g_byte_array_unref);
	GByteArray *buffer = g_private_get(&buffers);

	if (!buffer)
		g_private_set(&buffers, buffer = g_byte_array_new());
	g_byte_array_set_size(buffer, 0);
	if (description)
		qemu_plugin_read_register(description->handle, buffer);
	return buffer;
}

uint64_t api_register(unsigned int id)
{
	const GByteArray *bytes;
	uint64_t value = 0;

	if (!api_has_registers())
		return api_cpu_state[words[id]];
	describe_registers();
	bytes = read_register(described[id]);
	for (unsigned int i = 0; i < bytes->len; i++)
		value = value << 8 | bytes->data[big_endian ? i : bytes->len - 1 - i];
	return value;
}

bool api_locate_register(enum isa_register id, uint64_t value, uint64_t mask)
{
	for (unsigned int word = FIRST_SPECIAL_WORD; !api_has_registers() && word < CPU_STATE_WORDS;
	     word++) {
		if ((api_cpu_state[word] & mask) == value) {
			words[id] = word;
			break;
		}
	}
	return (api_register(id) & mask) == value;
}

size_t api_named_register(const char *name, void *out, size_t size)
{
	const GByteArray *bytes;

	describe_registers();
	bytes = read_register(g_hash_table_lookup(descriptions, name));
	if (bytes->len)
		memcpy(out, bytes->data, MIN(size, bytes->len));
	return bytes->len;
}
