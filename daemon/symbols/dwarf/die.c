#include "daemon/symbols/dwarf/die.h"

#include "daemon/symbols/demangle.h"

#include <dwarf.h>
#include <glib.h>
#include <stdbool.h>

#define MAX_REFERENCES 8
#define MAX_NESTING 32

Dwarf_Word die_number(Dwarf_Die *die, unsigned attribute)
{
    Dwarf_Attribute found;
    Dwarf_Word number;
    return dwarf_formudata(dwarf_attr_integrate(die, attribute, &found), &number) == 0 ? number : 0;
}

static const char *text_of(Dwarf_Die *die, unsigned attribute)
{
    Dwarf_Attribute found;
    return dwarf_formstring(dwarf_attr_integrate(die, attribute, &found));
}

char *die_full_path(Dwarf_Die *unit, const char *name)
{
    const char *folder = text_of(unit, DW_AT_comp_dir);
    if (g_path_is_absolute(name) || (folder && g_path_is_absolute(folder)))
        return g_canonicalize_filename(name, g_path_is_absolute(name) ? "/" : folder);
    return g_strdup(name);
}

/* Older versions of dwarf_decl_file refuse file 0, which DWARF 5 uses. */
char *die_file(Dwarf_Die *die, unsigned attribute)
{
    Dwarf_Attribute found;
    Dwarf_Word index;
    Dwarf_Die unit;
    Dwarf_Files *files;
    Dwarf_Half version;
    if (dwarf_formudata(dwarf_attr_integrate(die, attribute, &found), &index) != 0 ||
        !dwarf_cu_die(found.cu, &unit, &version, NULL, NULL, NULL, NULL, NULL) ||
        dwarf_getsrcfiles(&unit, &files, NULL) != 0 || (index == 0 && version < 5))
        return NULL;
    const char *name = dwarf_filesrc(files, index, NULL, NULL);
    return name ? die_full_path(&unit, name) : NULL;
}

static Dwarf_Die declaration_of(Dwarf_Die die)
{
    Dwarf_Attribute link;
    for (int i = 0; i < MAX_REFERENCES; i++)
        if (!(dwarf_attr(&die, DW_AT_abstract_origin, &link) ||
              dwarf_attr(&die, DW_AT_specification, &link)) ||
            !dwarf_formref_die(&link, &die))
            break;
    return die;
}

/* Entries do not point at their parents, but each lies between its parent and that one's next sibling. */
static bool descend_towards(Dwarf_Die *ancestor, Dwarf_Off offset)
{
    if (dwarf_child(ancestor, ancestor) != 0)
        return false;
    for (Dwarf_Die next; dwarf_siblingof(ancestor, &next) == 0 && dwarf_dieoffset(&next) <= offset;)
        *ancestor = next;
    return dwarf_dieoffset(ancestor) < offset;
}

static char *qualify(Dwarf_Die *function, const char *name)
{
    GString *text = g_string_new(NULL);
    Dwarf_Die declaration = declaration_of(*function), ancestor;
    bool has_unit = dwarf_diecu(&declaration, &ancestor, NULL, NULL) != NULL;
    for (int i = 0; has_unit && i < MAX_NESTING && descend_towards(&ancestor, dwarf_dieoffset(&declaration));
         i++) {
        const char *part = dwarf_diename(&ancestor);
        int tag = dwarf_tag(&ancestor);
        if (!part && tag == DW_TAG_namespace)
            part = "(anonymous namespace)";
        else if (!part && tag != DW_TAG_lexical_block && g_str_has_prefix(name, "operator()"))
            part = "{lambda}";
        if (part)
            g_string_append_printf(text, "%s::", part);
    }
    return g_string_free(g_string_append(text, name), false);
}

static bool has_namespaces(Dwarf_Die *function)
{
    Dwarf_Die unit;
    int language = dwarf_diecu(function, &unit, NULL, NULL) ? dwarf_srclang(&unit) : -1;
    return language != DW_LANG_C89 && language != DW_LANG_C && language != DW_LANG_C99 &&
           language != DW_LANG_C11 && language != DW_LANG_Go;
}

char *die_function_name(Dwarf_Die *function)
{
    const char *name = text_of(function, DW_AT_name);
    if (name && !has_namespaces(function))
        return g_strdup(name);
    const char *symbol = text_of(function, DW_AT_linkage_name);
    if (symbol)
        return demangle(symbol);
    return name ? qualify(function, name) : NULL;
}
