// sysprof_kernel_names FILE: the kernel frames of each sample, as Sysprof's own resolver names
// them.
#include <stdio.h>
#include <sysprof.h>

int main(int argc, char **argv)
{
	SysprofCaptureReader *reader = argc > 1 ? sysprof_capture_reader_new(argv[1]) : NULL;
	if (!reader)
		return 1;
	SysprofSymbolResolver *resolver = sysprof_kernel_symbol_resolver_new();
	sysprof_symbol_resolver_load(resolver, reader);
	sysprof_capture_reader_reset(reader);
	for (SysprofCaptureFrameType type; sysprof_capture_reader_peek_type(reader, &type);) {
		if (type != SYSPROF_CAPTURE_FRAME_SAMPLE) {
			sysprof_capture_reader_skip(reader);
			continue;
		}
		const SysprofCaptureSample *sample = sysprof_capture_reader_read_sample(reader);
		SysprofAddressContext context = SYSPROF_ADDRESS_CONTEXT_NONE, next;
		for (unsigned i = 0; i < sample->n_addrs; i++) {
			GQuark tag;
			if (sysprof_address_is_context_switch(sample->addrs[i], &next))
				context = next;
			else if (context == SYSPROF_ADDRESS_CONTEXT_KERNEL)
				printf("%s ",
				       sysprof_symbol_resolver_resolve_with_context(
					       resolver, sample->frame.time, sample->frame.pid,
					       context, sample->addrs[i], &tag)
					       ?: "?");
		}
		putchar('\n');
	}
	return 0;
}
