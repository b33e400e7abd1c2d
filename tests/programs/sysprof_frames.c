// sysprof_frames FILE: lists a capture as Sysprof's own reader sees it.
#include <stdio.h>
#include <sysprof-4/sysprof-capture.h>

int main(int argc, char **argv)
{
	SysprofCaptureReader *reader = argc > 1 ? sysprof_capture_reader_new(argv[1]) : NULL;
	if (!reader)
		return 1;
	for (SysprofCaptureFrameType type; sysprof_capture_reader_peek_type(reader, &type);) {
		if (type == SYSPROF_CAPTURE_FRAME_SAMPLE) {
			const SysprofCaptureSample *sample =
				sysprof_capture_reader_read_sample(reader);
			if (!sample)
				return 1;
			printf("sample %d %ld", sample->tid, (long)sample->frame.time);
			for (unsigned i = 0; i < sample->n_addrs; i++)
				printf(" %lx", (unsigned long)sample->addrs[i]);
			putchar('\n');
		} else if (type == SYSPROF_CAPTURE_FRAME_MAP) {
			const SysprofCaptureMap *map = sysprof_capture_reader_read_map(reader);
			if (!map)
				return 1;
			printf("map %s\n", map->filename);
		} else if (sysprof_capture_reader_skip(reader)) {
			printf("other %d\n", type);
		} else {
			return 1;
		}
	}
	sysprof_capture_reader_unref(reader);
	return 0;
}
