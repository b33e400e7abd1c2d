// stream/convert.h: reads perf.data or a Sysprof capture as a profile.
#pragma once

#include "profile/formats/read.h"

// Whether fd is a regular file in one of those formats. It reads nothing away.
bool stream_is_recording(int fd);

// If the recording is damaged, this fails, and *ret is what was whole before the damage, or NULL.
MUST_USE struct error *stream_read_profile(int fd, const struct read_options *options,
					   struct profile **ret);
