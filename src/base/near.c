#include "base/near.h"

#include "base/buffer.h"
#include "base/util.h"

#include <ctype.h>

enum { MAX_NAME_LENGTH = 127, FAR = 1000, SHORTEST_PART = 4 };

static bool same_letter(char a, char b)
{
	return tolower((unsigned char)a) == tolower((unsigned char)b);
}

// Edit distance, where swapping two neighbours is one edit and case is ignored.
static size_t edits_between(const char *a, size_t a_length, const char *b, size_t b_length)
{
	size_t rows[3][MAX_NAME_LENGTH + 1] = {0};
	for (size_t j = 0; j <= b_length; j++)
		rows[0][j] = j;
	for (size_t i = 1; i <= a_length; i++) {
		size_t *row = rows[i % 3], *above = rows[(i + 2) % 3], *older = rows[(i + 1) % 3];
		row[0] = i;
		for (size_t j = 1; j <= b_length; j++) {
			row[j] = MIN(MIN(row[j - 1], above[j]) + 1,
				     above[j - 1] + !same_letter(a[i - 1], b[j - 1]));
			if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
			    same_letter(a[i - 2], b[j - 1]))
				row[j] = MIN(row[j], older[j - 2] + 1);
		}
	}
	return rows[a_length % 3][b_length];
}

static size_t distance_between(const char *wanted, const char *candidate)
{
	size_t a = strlen(wanted), b = strlen(candidate);
	size_t allowed = MIN(a / 4 + 1, 4), gap = MAX(a, b) - MIN(a, b);
	if (a > MAX_NAME_LENGTH || b > MAX_NAME_LENGTH || !b)
		return FAR;
	size_t edits = gap <= allowed ? edits_between(wanted, a, candidate, b) : FAR;
	if (edits <= allowed)
		return edits;
	return a >= SHORTEST_PART && strcasestr(candidate, wanted) ? allowed + gap : FAR;
}

void near_offer(struct near *near, const char *candidate)
{
	size_t distance = distance_between(near->wanted, candidate), place = 0;
	if (distance == FAR)
		return;
	for (size_t i = 0; i < near->count; i++) {
		if (streq(near->best[i].name, candidate))
			return;
		place += near->best[i].distance <= distance;
	}
	if (place == NEAR_MAX_MATCHES)
		return;
	if (near->count == NEAR_MAX_MATCHES)
		free(near->best[--near->count].name);
	for (size_t i = near->count++; i > place; i--)
		near->best[i] = near->best[i - 1];
	near->best[place] = (struct near_match){xstrdup(candidate), distance};
}

struct error *near_hint(const struct near *near, struct error *err)
{
	AUTO(buffer) struct buffer list = {0};
	for (size_t i = 0; i < near->count; i++) {
		const char *joint = i == 0 ? "" : i + 1 == near->count ? " or " : ", ";
		buffer_printf(&list, "%s'%s'", joint, near->best[i].name);
	}
	return near->count ? error_hint(err, "did you mean %s?", list.data) : err;
}

void near_drop(struct near *near)
{
	while (near->count)
		free(near->best[--near->count].name);
}
