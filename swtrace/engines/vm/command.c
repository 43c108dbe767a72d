/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/vm/command.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "libnrm/isa/arch.h"
#include "swtrace/engines/emulator/parts.h"
#include "swtrace/engines/vm/files.h"
#include "swtrace/engines/vm/initramfs.h"
#include "swtrace/engines/vm/port.h"
#include "swtrace/engines/vm/shared.h"
#include "swtrace/system/launch.h"

#define MEBIBYTE (UINT64_C(1) << 20)
#define DEFAULT_MEMORY (2048 * MEBIBYTE)
/* pseries takes only multiples of the least. */
#define LEAST_MEMORY (256 * MEBIBYTE)
#define MOST_MEMORY (32768 * MEBIBYTE)

/* Nothing is random, so that the kernel's symbols can be kept and programs share their blocks. */
#define KERNEL_OPTIONS "quiet nokaslr norandmaps panic=-1 oops=panic cryptomgr.notests"

struct model {
	const char *emulator, *package;
	const char *machine, *processor;
	const char *kernel_options;
	const char *counted_options; /* More of them, while instructions are the clock. */
};

static const struct model models[] = {
	[NRM_ARCH_X86_64] = {
		.emulator = "qemu-system-x86_64",
		.package = "qemu-system-x86",
		.machine = "q35,max-ram-below-4g=2G,sata=off,smbus=off,i8042=off,vmport=off,smm=off",
		/* With SMAP, QEMU 7.2 crashes the kernel at a far return of user code. */
		.processor = "max,smap=off",
		.kernel_options = "console=ttyS0 reboot=t no5lvl fred=off no_timer_check tsc=reliable",
		.counted_options = "tsc_early_khz=1000000",
	},
	[NRM_ARCH_PPC64LE] = {
		.emulator = "qemu-system-ppc64",
		.package = "qemu-system-ppc",
		.machine = "pseries,x-vof=on",
		.processor = "power10",
		.kernel_options = "console=hvc0",
	},
	[NRM_ARCH_AARCH64] = {
		.emulator = "qemu-system-aarch64",
		.package = "qemu-system-arm",
		.machine = "virt,gic-version=3",
		.processor = "max,sme=off,pauth-impdef=on",
		/* The plugin knows one table of exception handlers, and cannot decode MOPS. */
		.kernel_options = "console=ttyAMA0 kpti=0 nospectre_bhb arm64.nomops",
	},
};

struct parts {
	const struct model *model;
	char *emulator, *init;
	GString *plugin;
	struct vm_kernel kernel;
};

static void clear_parts(struct parts *parts)
{
	g_free(parts->emulator);
	g_free(parts->init);
	if (parts->plugin)
		g_string_free(parts->plugin, true);
	vm_kernel_clear(&parts->kernel);
}

uint64_t vm_memory_bytes(const struct trace_options *options)
{
	uint64_t bytes = options->vm.memory_bytes ? options->vm.memory_bytes : DEFAULT_MEMORY;

	return (bytes + LEAST_MEMORY - 1) / LEAST_MEMORY * LEAST_MEMORY;
}

static struct nrm_error *check_size(const struct vm_options *options)
{
	if (options->cpus > VM_MAX_CPUS)
		return nrm_error_new("--vm-cpus is at most %d", VM_MAX_CPUS);
	if (options->memory_bytes &&
	    (options->memory_bytes < LEAST_MEMORY / 2 || options->memory_bytes > MOST_MEMORY))
		return nrm_error_new("--vm-memory takes from 256M to 32G, with the unit");
	return NULL;
}

static struct nrm_error *find_parts(const struct trace_options *options, struct parts *parts)
{
	const char *arch = nrm_arch_name(options->arch);
	g_autofree char *init = g_strconcat("vm-init-", arch, NULL);
	struct qemu_request request = {
		.plugin = "vm-plugin.so",
		.arch = options->arch,
		.trial = (const char *const[]){ "-M", "none", "-accel", "tcg", "-nodefaults",
						"-display", "none", NULL },
		.without_plugins = "use one that was configured with --enable-plugins",
	};

	parts->plugin = g_string_new("");
	parts->model = &models[options->arch < G_N_ELEMENTS(models) ? options->arch : 0];
	if (!parts->model->emulator)
		return nrm_error_coded(
			ENOTSUP,
			"it runs x86_64, ppc64le and aarch64 programs, not %s ones; use the qemu engine",
			arch);
	NRM_TRY(check_size(&options->vm));
	parts->init = qemu_own_file(init);
	request.emulator = parts->model->emulator;
	request.package = parts->model->package;
	NRM_TRY(qemu_find_parts(&request, &parts->emulator, parts->plugin));
	if (access(parts->init, R_OK))
		return nrm_error_coded(
			ENOENT,
			"%s is missing; install %s-gcc with its static C library, and build pitrace again",
			parts->init, nrm_arch_find(options->arch)->triplet);
	return vm_kernel_find(options->vm.kernel, options->arch, &parts->kernel);
}

struct nrm_error *vm_probe(const struct trace_options *options)
{
	__attribute__((cleanup(clear_parts))) struct parts parts = { 0 };

	return find_parts(options, &parts);
}

/*
 * Each instruction takes a nanosecond of the guest's time, so its timer ticks as on real hardware,
 * however slow the tracing is. QEMU 7.2 cannot start a second CPU that way, so several have the
 * host's clock.
 */
static void plan_machine(const struct trace_options *options, const struct parts *parts,
			 struct vm_plan *plan)
{
	g_autofree char *image = vm_kernel_boot_image(&parts->kernel, options->arch);
	const char *processor = g_getenv("QEMU_CPU");
	GPtrArray *words = plan->emulator;
	bool counts = options->vm.cpus <= 1;

	vm_add(words, "%s", parts->emulator);
	vm_add(words, "-plugin");
	vm_add(words, "%s", parts->plugin->str);
	vm_add_words(
		words,
		"-accel tcg,thread=single -nodefaults -no-user-config -nic none -display none -no-reboot -M");
	vm_add(words, "%s", parts->model->machine);
	vm_add_words(words, "-chardev socket,id=monitor,fd=" G_STRINGIFY(
				    VM_MONITOR_FD) " -mon chardev=monitor,mode=control");
	if (counts)
		vm_add_words(words, "-icount shift=0");
	vm_add(words, "-cpu");
	vm_add(words, "%s", processor ? processor : parts->model->processor);
	vm_add(words, "-smp");
	vm_add(words, "%" PRIu64, MAX(options->vm.cpus, 1));
	vm_add(words, "-m");
	vm_add(words, "%" PRIu64 "M", vm_memory_bytes(options) / MEBIBYTE);
	vm_add_words(
		words,
		"-chardev socket,id=console,fd=" G_STRINGIFY(
			VM_CONSOLE_FD) " -serial chardev:console "
				       "-chardev socket,id=port,fd=" G_STRINGIFY(
					       VM_PORT_FD) " -device virtio-serial-pci,max_ports=2 -device virtserialport,chardev=port,nr=1 -kernel");
	vm_add(words, "%s", image);
	vm_add(words, "-append");
	vm_add(words, KERNEL_OPTIONS " %s %s %s", parts->model->kernel_options,
	       counts && parts->model->counted_options ? parts->model->counted_options : "",
	       options->vm.append ? options->vm.append : "");
	vm_add_words(plan->modules, "virtio_pci virtio_console");
}

static struct nrm_error *plan_command(const struct trace_options *options,
				      const struct parts *parts, char *const *argv,
				      struct vm_plan *plan)
{
	g_autofree char *program = NULL;

	NRM_TRY(launch_find(argv[0], &program));
	vm_add(plan->settings, "program=%s", strchr(argv[0], '/') ? argv[0] : program);
	for (; *argv; argv++)
		vm_add(plan->settings, "argument=%s", *argv);
	vm_add(plan->settings, "init=%s", parts->init);
	vm_add(plan->settings, "tracing=%d", !options->vm.start_off);
	return NULL;
}

static void add_identity(GChecksum *sum, const char *path)
{
	struct stat file = { 0 };

	stat(path, &file);
	g_checksum_update(sum, (const guchar *)&file.st_mtim, sizeof(file.st_mtim));
	g_checksum_update(sum, (const guchar *)&file.st_size, sizeof(file.st_size));
}

/* A saved machine suits every run that differs only in what lies behind its devices. */
static char *snapshot_path(const struct parts *parts, const struct vm_plan *plan)
{
	static const char *const irrelevant[] = { "-plugin", "-fsdev", "-drive", "-initrd", NULL };
	g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA256);
	g_autoptr(GMappedFile) init = g_mapped_file_new(parts->init, false, NULL);
	g_autofree char *name = NULL;

	for (char **word = (char **)plan->emulator->pdata, **end = word + plan->emulator->len;
	     word < end; word += 1 + g_strv_contains(irrelevant, *word))
		g_checksum_update(sum, (const guchar *)*word, (gssize)strlen(*word) + 1);
	for (char **module = (char **)plan->modules->pdata; *module; module++)
		g_checksum_update(sum, (const guchar *)*module, -1);
	if (init)
		g_checksum_update(sum, (const guchar *)g_mapped_file_get_contents(init),
				  (gssize)g_mapped_file_get_length(init));
	add_identity(sum, parts->emulator);
	add_identity(sum, parts->kernel.image);
	name = g_strdup_printf("machine-%.24s", g_checksum_get_string(sum));
	return vm_cache_path(name);
}

struct nrm_error *vm_wrap_command(const struct trace_options *options, const char *directory,
				  char *const *argv, char ***ret)
{
	__attribute__((cleanup(clear_parts))) struct parts parts = { 0 };
	g_autofree char *shared = g_build_filename(directory, QEMU_SHARED_NAME, NULL);
	g_autofree char *initramfs = g_build_filename(directory, "initramfs", NULL);
	g_autoptr(GPtrArray) emulator = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GPtrArray) words = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GPtrArray) modules = g_ptr_array_new_with_free_func(g_free);
	g_autofree char *sysroot = vm_sysroot(options);
	struct vm_plan plan = { emulator, words, modules };

	NRM_TRY(find_parts(options, &parts));
	qemu_append_option(parts.plugin, "shared", shared);
	if (sysroot)
		qemu_append_option(parts.plugin, "sysroot", sysroot);
	g_ptr_array_add(words, qemu_own_file("vm-relay"));
	vm_add(words, "%d", getpid());
	NRM_TRY(plan_command(options, &parts, argv, &plan));
	plan_machine(options, &parts, &plan);
	NRM_TRY(vm_plan_files(options, &plan));
	g_ptr_array_add(modules, NULL);
	NRM_TRY(vm_initramfs_write(initramfs, parts.init, &parts.kernel,
				   (const char **)modules->pdata));
	vm_add(emulator, "-initrd");
	vm_add(emulator, "%s", initramfs);
	g_ptr_array_insert(words, 2, snapshot_path(&parts, &plan));
	vm_add(words, "--");
	g_ptr_array_extend_and_steal(words, g_steal_pointer(&emulator));
	g_ptr_array_add(words, NULL);
	*ret = (char **)g_ptr_array_free(g_steal_pointer(&words), false);
	return NULL;
}
