// Names a Lua function by its key in package.loaded, or in a table there.

const MOST_ENTRIES = 2048; // of the registry and of package.loaded
const MOST_SEARCH_STEPS = 4096;

typedef struct Node Node;

// They take one step.
struct eight_nodes {
    Node at[8];
};

function node_count(struct Table *table) {
    return 1L << table->lsizenode;
}

function searched_count(struct Table *table) {
    return node_count(table) < MOST_ENTRIES ? node_count(table) : MOST_ENTRIES;
}

// NULL unless the key is a string.
function key_of(Node *node) {
    return text_of((node->key_tt & 15) == LUA_TSTRING ? node->key_val : 0);
}

function table_in(Node *node) {
    return (struct Table *)(type_of(&node->i_val) == LUA_TTABLE ? node->i_val.gc : 0);
}

function key_if_holds(Node *node, void *closure) {
    let value = &node->i_val;
    return value->gc == closure && value->tt_ == LUA_CLOSURE_TAG ? key_of(node) : (char *)0;
}

// A loop would take a step for each.
function any_points_to(struct eight_nodes *nodes, void *closure) {
    return nodes->at[0].i_val.gc == closure || nodes->at[1].i_val.gc == closure ||
           nodes->at[2].i_val.gc == closure || nodes->at[3].i_val.gc == closure ||
           nodes->at[4].i_val.gc == closure || nodes->at[5].i_val.gc == closure ||
           nodes->at[6].i_val.gc == closure || nodes->at[7].i_val.gc == closure;
}

function steps_for(struct Table *table) {
    return node_count(table) < 8 ? node_count(table) : node_count(table) / 8;
}

function key_in_table(struct Table *table, void *closure) {
    let nodes = table->node;
    let count = node_count(table);
    for (let i = 0; i < count; i++) {
        if (count >= 8 && !(i & 7) && !any_points_to((struct eight_nodes *)(nodes + i), closure)) {
            i += 7;
            continue;
        }
        let key = key_if_holds(nodes + i, closure);
        if (key)
            return key;
    }
    return (char *)0;
}

function registry_of(struct lua_State *L) {
    return (struct Table *)L->l_G->l_registry.gc;
}

function loaded_table(struct lua_State *L) {
    let registry = registry_of(L);
    for (let i = searched_count(registry); i--;) {
        let node = registry->node + i;
        if (table_in(node) && key_of(node) && key_of(node) == "_LOADED")
            return table_in(node);
    }
    return (struct Table *)0;
}

// At least as many as this and name_in_module() take together.
function search_steps(struct lua_State *L) {
    let loaded = loaded_table(L);
    let count = loaded ? searched_count(loaded) : 0;
    let steps = 0;
    for (let i = 0; i < count; i++) {
        let module = table_in(loaded->node + i);
        if (module && steps + steps_for(module) <= MOST_SEARCH_STEPS)
            steps += steps_for(module);
    }
    return steps + 2 * (count + searched_count(registry_of(L))) + 16;
}

// The first match in the order of `next`, as in a traceback. It fails if there is none.
function name_in_module(struct lua_State *L, void *closure) {
    let loaded = loaded_table(L);
    let count = loaded ? searched_count(loaded) : 0;
    let steps = 0;
    for (let i = 0; i < count; i++) {
        let node = loaded->node + i;
        let name = key_of(node);
        let module = table_in(node);
        if (key_if_holds(node, closure))
            return name;
        if (!name || !module || steps + steps_for(module) > MOST_SEARCH_STEPS)
            continue;
        steps += steps_for(module);
        let key = key_in_table(module, closure);
        if (key)
            return name == "_G" ? key : concat(name, ".", key);
    }
    return fail();
}
