// SPDX-License-Identifier: GPL-2.0-only
#include <linux/mutex.h>
#include <linux/string.h>

#include "hooks.h"

static DEFINE_MUTEX(users_lock);
static DEFINE_MUTEX(own_lock);
static unsigned long own_functions[32];
static unsigned int own_count;

bool pi_is_own(unsigned long address)
{
	unsigned int count = smp_load_acquire(&own_count);

	while (count--)
		if (own_functions[count] == address)
			return true;
	return false;
}

void pi_mark_own(const void *function)
{
	mutex_lock(&own_lock);
	if (!pi_is_own((unsigned long)function) &&
	    !WARN_ON(own_count == ARRAY_SIZE(own_functions))) {
		own_functions[own_count] = (unsigned long)function;
		smp_store_release(&own_count, own_count + 1);
	}
	mutex_unlock(&own_lock);
}

static void match(struct tracepoint *tracepoint, void *data)
{
	struct pi_hook *hook = data;

	if (!strcmp(tracepoint->name, hook->name))
		hook->tracepoint = tracepoint;
}

static int install(struct pi_hook *hook)
{
	int error;

	for_each_kernel_tracepoint(match, hook);
	if (!hook->tracepoint)
		return hook->optional ? 0 : -ENOSYS;
	pi_mark_own(hook->probe);
	error = tracepoint_probe_register(hook->tracepoint, hook->probe, NULL);
	if (error)
		hook->tracepoint = NULL;
	return error;
}

int pi_hooks_install(struct pi_hook *table)
{
	struct pi_hook *hook;
	int error = 0;

	for (hook = table; hook->name && !error; hook++)
		error = install(hook);
	if (error) {
		pi_hooks_remove(table);
		tracepoint_synchronize_unregister();
	}
	return error;
}

void pi_hooks_remove(struct pi_hook *table)
{
	struct pi_hook *hook;

	for (hook = table; hook->name; hook++) {
		if (hook->tracepoint)
			tracepoint_probe_unregister(hook->tracepoint, hook->probe, NULL);
		hook->tracepoint = NULL;
	}
}

static int install_set(struct pi_probe_set *set)
{
	int error = pi_hooks_install(set->hooks);

	if (error)
		return error;
	error = set->install_more();
	if (error) {
		pi_hooks_remove(set->hooks);
		tracepoint_synchronize_unregister();
	}
	return error;
}

int pi_probe_set_get(struct pi_probe_set *set)
{
	int error = 0;

	mutex_lock(&users_lock);
	if (!set->users)
		error = install_set(set);
	if (!error)
		set->users++;
	mutex_unlock(&users_lock);
	return error;
}

void pi_probe_set_put(struct pi_probe_set *set)
{
	mutex_lock(&users_lock);
	if (!--set->users) {
		pi_hooks_remove(set->hooks);
		set->remove_more();
		tracepoint_synchronize_unregister();
	}
	mutex_unlock(&users_lock);
}
