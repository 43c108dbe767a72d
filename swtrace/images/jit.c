/* SPDX-License-Identifier: MIT */
#include "swtrace/images/jit.h"

#include <unistd.h>

#include "swtrace/images/jit_files.h"
#include "swtrace/system/proc.h"

/* The instructions of one block come within this time, and need no reading each. */
#define BLOCK_NS 100000

/* An address at which code ran. */
struct use {
	uint64_t time; /* The latest */
	uint64_t code; /* A digest of the bytes around it, or 0 when unknown. */
	bool wanted;
	bool stored;
};

struct jit_edition {
	struct jit *jit;
	uint32_t module;
	GTree *uses; /* By address */
	GTree *entries; /* Those that ran, by their last address. They do not overlap. */
};

struct jit {
	pid_t pid;
	struct jit_files files;
	struct jit *parent;
	uint64_t fork_time;
	GPtrArray *editions;
	bool has_news;
};

static int by_address(const void *left, const void *right, void *unused G_GNUC_UNUSED)
{
	return (left > right) - (left < right);
}

static struct jit_edition *begin_edition(struct jit *jit)
{
	struct jit_edition *edition = g_new(struct jit_edition, 1);

	*edition = (struct jit_edition){ jit, 0, g_tree_new_full(by_address, NULL, NULL, g_free),
					 g_tree_new_full(by_address, NULL, NULL, NULL) };
	g_ptr_array_add(jit->editions, edition);
	return edition;
}

static void edition_free(void *data)
{
	struct jit_edition *edition = data;

	g_tree_unref(edition->uses);
	g_tree_unref(edition->entries);
	g_free(edition);
}

struct jit *jit_new(pid_t pid, struct jit *parent, uint64_t fork_time)
{
	struct jit *jit = g_new(struct jit, 1);

	*jit = (struct jit){ .pid = pid,
			     .parent = parent,
			     .fork_time = fork_time,
			     .editions = g_ptr_array_new_with_free_func(edition_free) };
	jit_files_init(&jit->files, pid);
	begin_edition(jit);
	return jit;
}

void jit_free(void *data)
{
	struct jit *jit = data;

	g_ptr_array_unref(jit->editions);
	jit_files_deinit(&jit->files);
	g_free(jit);
}

void jit_use_dump(struct jit *jit, int fd)
{
	if (jit->files.dump < 0)
		jit->files.dump = fd;
	else if (fd >= 0)
		close(fd);
}

void jit_end(struct jit *jit)
{
	jit_files_read(&jit->files, true);
	jit_files_release(&jit->files);
}

static const struct jit_entry *entry_at(struct jit *jit, uint64_t address, uint64_t time)
{
	const struct jit_entry *own, *inherited = NULL;

	if (jit->files.read_time < time)
		jit_files_read(&jit->files, false);
	own = jit_names_at(jit->files.names, address, time);
	if (jit->parent && (!own || own->time > time))
		inherited = entry_at(jit->parent, address, jit->fork_time);
	return inherited ?: own;
}

/* Names are interned. */
static bool is_same_code(const struct jit_entry *a, const struct jit_entry *b)
{
	return a && b && a->start == b->start && a->size == b->size && a->name == b->name;
}

static bool displaces(const struct jit_edition *edition, const struct jit_entry *entry)
{
	GTreeNode *next = g_tree_lower_bound(edition->entries, GSIZE_TO_POINTER(entry->start));
	const struct jit_entry *other = next ? g_tree_node_value(next) : NULL;

	return other && other->start < entry->start + entry->size && !is_same_code(entry, other);
}

static struct use *need_use(struct jit_edition *edition, uint64_t address, struct use first)
{
	struct use *use = g_tree_lookup(edition->uses, GSIZE_TO_POINTER(address));

	if (!use) {
		use = g_memdup2(&first, sizeof(first));
		g_tree_insert(edition->uses, GSIZE_TO_POINTER(address), use);
	}
	return use;
}

static uint64_t digest_around(pid_t pid, uint64_t address)
{
	uint64_t words[8], digest = 1;

	if (proc_memory(pid, address & -sizeof(words), words, sizeof(words)) != sizeof(words))
		return 0;
	for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
		digest = (digest ^ digest >> 29 ^ words[i]) * 0x9e3779b97f4a7c15ULL;
	return digest;
}

struct jit_edition *jit_edition_at(struct jit *jit, uint64_t address, uint64_t time)
{
	struct jit_edition *edition = jit->editions->pdata[jit->editions->len - 1];
	const struct use *earlier = g_tree_lookup(edition->uses, GSIZE_TO_POINTER(address));
	const struct jit_entry *entry;
	struct use use = { 0 };

	if (!time)
		jit_files_read(&jit->files, false);
	use.time = time ?: jit->files.read_time;
	entry = entry_at(jit, address, use.time);
	/* A dump has true times but is written late, so only the code shows a change in time. */
	if (jit->files.dump >= 0)
		use.code = digest_around(jit->pid, address);
	if ((entry && displaces(edition, entry)) ||
	    (earlier && earlier->code && use.code && earlier->code != use.code))
		edition = begin_edition(jit);
	if (entry)
		g_tree_insert(edition->entries, GSIZE_TO_POINTER(entry->start + entry->size - 1),
			      (void *)entry);
	need_use(edition, address, use)->time = use.time;
	return edition;
}

void jit_edition_want(struct jit_edition *edition, uint32_t module, uint64_t address)
{
	struct jit_files *files = &edition->jit->files;

	if (!g_tree_lookup(edition->uses, GSIZE_TO_POINTER(address)) &&
	    nrm_now() - files->read_time > BLOCK_NS)
		jit_files_read(files, false);
	need_use(edition, address, (struct use){ .time = files->read_time })->wanted = true;
	edition->module = module;
	edition->jit->has_news = true;
}

/* Where names of different times overlap after all, each gets the part around its own uses. */
static bool store_edition(struct jit_edition *edition, struct nrm_writer *writer)
{
	const struct jit_entry *current = NULL;
	uint64_t taken = 0;
	bool is_new = false, lacks_some = false;

	for (GTreeNode *node = g_tree_node_first(edition->uses); node || current;
	     node = node ? g_tree_node_next(node) : NULL) {
		uint64_t address = node ? GPOINTER_TO_SIZE(g_tree_node_key(node)) : UINT64_MAX;
		struct use *use = node ? g_tree_node_value(node) : NULL;
		const struct jit_entry *entry =
			use ? entry_at(edition->jit, address, use->time) : NULL;

		if (use && (!use->wanted || !entry)) {
			lacks_some |= use->wanted;
			continue;
		}
		if (current && !is_same_code(entry, current)) {
			uint64_t start = MAX(current->start, taken);

			taken = MIN(current->start + current->size, address);
			if (is_new)
				nrm_define_symbol(writer, &(struct nrm_symbol){
								  0, edition->module, start,
								  taken - start, current->name });
			is_new = false;
		}
		current = entry;
		if (use) {
			is_new |= !use->stored;
			use->stored = true;
		}
	}
	return lacks_some;
}

char *jit_store(struct jit *jit, struct nrm_writer *writer)
{
	if (!jit->has_news)
		return NULL;
	for (struct jit *each = jit; each; each = each->parent)
		jit_files_read(&each->files, true);
	jit->has_news = false;
	for (size_t i = 0; i < jit->editions->len; i++)
		jit->has_news |= store_edition(jit->editions->pdata[i], writer);
	return jit_files_notice(&jit->files);
}
