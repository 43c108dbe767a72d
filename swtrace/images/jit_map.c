/* SPDX-License-Identifier: MIT */
#include "swtrace/images/jit_map.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/lines.h"
#include "swtrace/system/proc.h"

#define LARGEST_MAP (1L << 30)

struct jit_map {
	int folder; /* The process's /tmp, or -1 for ours */
	char *name;
	uid_t owner;
	GTree *wanted; /* Addresses */
	GTree *stored; /* From the end of each stored symbol to its start */
};

static int by_address(const void *left, const void *right)
{
	return (left > right) - (left < right);
}

struct jit_map *jit_map_new(pid_t pid)
{
	struct jit_map *map = g_new0(struct jit_map, 1);
	g_autofree char *folder = g_strdup_printf("/proc/%d/root/tmp", pid);
	struct proc_status status;
	bool lives = proc_read_status(pid, &status);

	map->folder = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
	map->owner = lives ? status.owner : geteuid();
	map->name = g_strdup_printf("perf-%d.map", lives ? status.inner_pid : pid);
	map->wanted = g_tree_new(by_address);
	map->stored = g_tree_new(by_address);
	return map;
}

void jit_map_end(struct jit_map *map)
{
	if (map->folder >= 0)
		close(map->folder);
	map->folder = -1;
}

void jit_map_free(struct jit_map *map)
{
	if (!map)
		return;
	jit_map_end(map);
	g_tree_unref(map->wanted);
	g_tree_unref(map->stored);
	g_free(map->name);
	g_free(map);
}

void jit_map_want(struct jit_map *map, uint64_t address)
{
	g_tree_insert(map->wanted, GSIZE_TO_POINTER(address), NULL);
}

GArray *jit_map_parse(char *text)
{
	GArray *symbols = symbols_new();

	text += skip_byte_order_mark(text) - text;
	for (char *line; (line = strsep(&text, "\r\n"));) {
		struct symbol symbol = { 0 };
		char *size, *name;

		symbol.start = strtoull(line, &size, 16);
		symbol.size = strtoull(size, &name, 16);
		if (!g_ascii_isspace(*size) || !g_ascii_isspace(*name) ||
		    symbol.start + symbol.size <= symbol.start)
			continue;
		symbol.name = g_strstrip(name);
		if (*symbol.name)
			g_array_append_val(symbols, symbol);
	}
	return symbols;
}

/* Anyone can write to /tmp, so a file of another user is not believed. */
static struct nrm_error *read_open_map(const struct jit_map *map, int fd, char **ret)
{
	struct stat status;
	ssize_t size;

	if (fstat(fd, &status) || !S_ISREG(status.st_mode))
		return nrm_error_new("it is not a plain file; remove it");
	if (status.st_uid != map->owner && status.st_uid != geteuid() && status.st_uid)
		return nrm_error_new("it belongs to another user; remove it");
	if (status.st_size > LARGEST_MAP)
		return nrm_error_new("it is larger than 1 GiB; record a shorter run");
	*ret = g_malloc(status.st_size + 1);
	size = read(fd, *ret, status.st_size);
	(*ret)[MAX(size, 0)] = 0;
	return size < 0 ? nrm_error_os(errno, "cannot read it") : NULL;
}

/* Leaves *ret alone when there is no map, as for most programs. */
static struct nrm_error *read_map(const struct jit_map *map, char **ret)
{
	g_autofree char *path = g_strconcat(map->folder < 0 ? "/tmp/" : "", map->name, NULL);
	int fd = openat(map->folder, path,
			O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
	struct nrm_error *error;

	if (fd < 0 && errno == ELOOP)
		return nrm_error_new("it is a symbolic link; write the file itself there");
	if (fd < 0)
		return errno == ENOENT ? NULL : nrm_error_os(errno, "cannot open it");
	error = read_open_map(map, fd, ret);
	close(fd);
	return error;
}

/* Stores the part of an entry around the address that no stored symbol holds. */
static void store_part(struct jit_map *map, struct nrm_writer *writer, uint32_t module,
		       const struct symbol *entry, uint64_t address)
{
	GTreeNode *above = g_tree_upper_bound(map->stored, GSIZE_TO_POINTER(address));
	GTreeNode *below = above ? g_tree_node_previous(above) : g_tree_node_last(map->stored);
	uint64_t start = entry->start, end = entry->start + entry->size;
	struct nrm_symbol symbol = { .module = module, .name = entry->name };

	if (above)
		end = MIN(end, GPOINTER_TO_SIZE(g_tree_node_value(above)));
	if (below)
		start = MAX(start, GPOINTER_TO_SIZE(g_tree_node_key(below)));
	if (end <= address)
		return;
	symbol.start = start;
	symbol.size = end - start;
	nrm_define_symbol(writer, &symbol);
	g_tree_insert(map->stored, GSIZE_TO_POINTER(end), GSIZE_TO_POINTER(start));
}

static struct nrm_error *store_wanted(struct jit_map *map, struct nrm_writer *writer,
				      uint32_t module)
{
	g_autoptr(GArray) entries = NULL;
	g_autofree char *text = NULL;

	NRM_TRY(read_map(map, &text));
	if (!text || !*text)
		return NULL;
	entries = jit_map_parse(text);
	if (!entries->len)
		return nrm_error_new(
			"no line reads START SIZE NAME; write those in hex, and in UTF-8, not UTF-16");
	/* Where an address was used twice, the later line wins. */
	for (size_t i = entries->len; i--;) {
		const struct symbol *entry = symbols_get(entries, i);
		GTreeNode *node;

		while ((node = g_tree_lower_bound(map->wanted, GSIZE_TO_POINTER(entry->start)))) {
			uint64_t address = GPOINTER_TO_SIZE(g_tree_node_key(node));

			if (address - entry->start >= entry->size)
				break;
			store_part(map, writer, module, entry, address);
			g_tree_remove(map->wanted, GSIZE_TO_POINTER(address));
		}
	}
	return NULL;
}

char *jit_map_store(struct jit_map *map, struct nrm_writer *writer, uint32_t module)
{
	struct nrm_error *error =
		g_tree_nnodes(map->wanted) ? store_wanted(map, writer, module) : NULL;
	char *notice = error ? g_strdup_printf("generated code has no names from /tmp/%s: %s",
					       map->name, nrm_error_message(error))
			     : NULL;

	nrm_error_free(error);
	return notice;
}
