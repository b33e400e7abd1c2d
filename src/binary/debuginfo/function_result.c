// A function's result, as it returns.
#include "binary/debuginfo/convention/convention.h"

void function_result_place(const struct function *function, struct result_place *ret)
{
	const struct function_signature *signature = function_signature(function);
	const struct arch *arch = function->info->arch;
	*ret = (struct result_place){0};
	if (signature->language == LANGUAGE_GO && !arch->go &&
	    !function_body(function)->uses_only_stack)
		ret->problem = "Go's registers are not known for this CPU";
	else if (signature->language == LANGUAGE_GO)
		go_place_result(function, ret);
	else if (signature->language == LANGUAGE_RUST)
		rust_place_result(function, ret);
	else
		c_place_result(function, ret);
	if (ret->is_in_memory && !arch->returns_struct_address)
		ret->problem = "it is in memory, and no register says where";
	else if (ret->is_in_memory)
		ret->location = location_at_exit(
			function->info, convention_in_register(function->info, arch->result, true));
	if (!ret->problem && !ret->location.piece_count && type_size(signature->result))
		ret->problem = "probes are not given the floating-point registers";
}

struct location function_result_by_argument(const struct function *function)
{
	const struct function_signature *signature = function_signature(function);
	struct debuginfo *info = function->info;
	if (!info->arch->arguments.count)
		return (struct location){0};
	unsigned first = info->arch->arguments.numbers[0];
	for (size_t i = 0; i < signature->parameter_count; i++) {
		const struct location *location =
			parameter_entry_location(&signature->parameters[i]);
		for (size_t j = 0; j < location->piece_count; j++)
			if (location->pieces[j].ops->code == LOCATION_REGISTER &&
			    location->pieces[j].ops->value == first)
				return (struct location){0};
	}
	// Asking for a register of the exit keeps this from being read before the result is there.
	struct location_op ops[] = {{LOCATION_EXIT_REGISTER, info->arch->sp},
				    {LOCATION_DROP},
				    {LOCATION_REGISTER, first}};
	return *location_create(&info->arena, ops, 3, true);
}

bool parameter_is_passed_by_pointer(const struct variable *parameter)
{
	const struct location *location = parameter_entry_location(parameter);
	return location->piece_count && location_origin(parameter->function->info->arch, location,
							location->pieces->bit_offset / 8)
						.is_pointer_to_it;
}
