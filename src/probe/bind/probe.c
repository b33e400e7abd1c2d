#include "probe/bind/probe.h"

static void columns_drop(struct columns *columns)
{
	vec_for_each(column, columns)
		fetch_program_drop(&column->program);
	vec_drop(columns);
}

void probe_point_drop(struct probe_point *point)
{
	columns_drop(&point->arguments);
	columns_drop(&point->keys);
	fetch_program_drop(&point->filter);
}

void probe_drop(struct probe *probe)
{
	vec_for_each(point, &probe->points)
		probe_point_drop(point);
	vec_for_each(names, &probe->enums)
		vec_drop(names);
	vec_drop(&probe->points);
	vec_drop(&probe->enums);
	arena_drop(&probe->arena);
}
