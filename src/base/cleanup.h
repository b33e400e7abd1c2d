// base/cleanup.h: scopes release resources.
//
// AUTO(name) calls name_drop(&variable) when the variable leaves its scope. Initialise such a
// variable where it is declared, and never goto past one.
#pragma once

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MUST_USE __attribute__((warn_unused_result))
#define PRINTF_LIKE(fmt, first) __attribute__((format(printf, fmt, first)))

#define AUTO(name) __attribute__((cleanup(name##_drop)))

// Moves ownership out of an AUTO variable.
#define TAKE(p)                             \
	({                                  \
		__typeof__(p) taken_ = (p); \
		(p) = NULL;                 \
		taken_;                     \
	})
#define TAKE_FD(fd)                \
	({                         \
		int taken_ = (fd); \
		(fd) = -1;         \
		taken_;            \
	})

// Lets AUTO(name) hold a `struct name *` that name_destroy() frees.
#define DEFINE_DROP(name)                                 \
	static inline void name##_drop(struct name **ptr) \
	{                                                 \
		name##_destroy(*ptr);                     \
	}

static inline void fd_drop(const int *fd)
{
	if (*fd >= 0)
		close(*fd);
}

// For any pointer from malloc.
static inline void heap_drop(void *ptr)
{
	free(*(void **)ptr);
}

static inline void stdio_drop(FILE **file)
{
	if (*file)
		fclose(*file);
}

static inline void dir_drop(DIR **dir)
{
	if (*dir)
		closedir(*dir);
}
