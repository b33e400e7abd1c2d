// Writes an expression back as text, for messages. What is long, such as a type, is left out.
#include "base/buffer.h"
#include "lang/syntax/syntax.h"

enum { MAX_DEPTH = 8 };

static void spell(const struct node *node, unsigned depth, struct buffer *out);

static void spell_operand(const struct node *node, unsigned depth, struct buffer *out)
{
	bool needs_brackets =
		node->kind == NODE_BINARY || node->kind == NODE_CAST || node->kind == NODE_UNARY;
	buffer_puts(out, needs_brackets ? "(" : "");
	spell(node, depth + 1, out);
	buffer_puts(out, needs_brackets ? ")" : "");
}

static void spell(const struct node *node, unsigned depth, struct buffer *out)
{
	switch (depth < MAX_DEPTH ? node->kind : NODE_BLOCK) {
	case NODE_NUMBER:
		return buffer_printf(out, "%ju", (uintmax_t)node->number);
	case NODE_NAME:
		return buffer_puts(out, node->name);
	case NODE_REGISTER:
		return buffer_printf(out, "%%%s", node->name);
	case NODE_CALL:
		return buffer_printf(out, "%s(...)", node->name);
	case NODE_MEMBER:
		spell_operand(node->a, depth, out);
		return buffer_printf(out, "->%s", node->name);
	case NODE_INDEX:
		spell_operand(node->a, depth, out);
		buffer_putc(out, '[');
		spell(node->b, depth + 1, out);
		return buffer_putc(out, ']');
	case NODE_UNARY:
		buffer_puts(out, node->name);
		return spell_operand(node->a, depth, out);
	case NODE_BINARY:
		spell_operand(node->a, depth, out);
		buffer_printf(out, " %s ", node->name);
		return spell_operand(node->b, depth, out);
	case NODE_CAST:
		return spell(node->b, depth + 1, out);
	default:
		return buffer_puts(out, "...");
	}
}

void node_spell(const struct node *node, struct buffer *out)
{
	spell(node, 0, out);
}
