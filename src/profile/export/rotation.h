// profile/export/rotation.h: a file for each interval. app.pb.gz becomes
// app-20260131T120000.000Z.pb.gz, so the names sort by time.
#pragma once

#include "profile/formats/format.h"

struct rotation {
	const char *path;
	const struct format *format;
	const struct write_options *options;
	size_t keep; // how many such files stay, an earlier run's included; 0 is all
};

// Fails at once if the files could not be written later.
MUST_USE struct error *rotation_check(const struct rotation *rotation);
MUST_USE struct error *rotation_write(const struct rotation *rotation,
				      const struct profile *profile);
