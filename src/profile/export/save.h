// profile/export/save.h: writes a profile that cannot be made again.
#pragma once

#include "base/file.h"
#include "profile/formats/format.h"

#define DEFAULT_PROFILE_NAME "truestack.pb.gz"

// Writes and commits the file. If that fails, the profile goes to a temporary folder as pprof, and
// the error says where. An earlier file of the default name is kept as NAME.old.
MUST_USE struct error *profile_save(const struct profile *profile, const struct format *format,
				    const struct write_options *options, struct output_file *file);
