#include "storage/bucket/xml.h"

#include <expat.h>

/* Each leaf repeats its path, so this bounds how much a document grows. */
#define PATH_SIZE_MAX 256

struct reader {
    XML_Parser parser;
    struct xml *xml;
    struct buffer path, text;
    bool is_leaf;
};

static void begin_element(void *context, const char *name, UNUSED const char **attributes)
{
    struct reader *reader = context;

    buffer_printf(&reader->path, "/%s", name);
    if (reader->path.size > PATH_SIZE_MAX || reader->path.failure)
        XML_StopParser(reader->parser, XML_FALSE);
    reader->text.size = 0;
    reader->is_leaf = true;
}

static void take_text(void *context, const char *text, int size)
{
    buffer_append(&((struct reader *)context)->text, text, (size_t)size);
}

static void end_element(void *context, const char *name)
{
    struct reader *reader = context;
    struct buffer *leaves = &reader->xml->leaves;

    if (reader->path.failure)
        return;
    if (reader->is_leaf)
        buffer_printf(leaves, "%.*s%c%.*s%c", (int)reader->path.size, reader->path.data, '\0',
                      (int)reader->text.size, buffer_string(&reader->text), '\0');
    reader->path.size -= 1 + strlen(name);
    reader->is_leaf = false;
}

/* No store sends one, and only one can define entities. */
static void refuse_doctype(void *context, UNUSED const char *name, UNUSED const char *system,
                           UNUSED const char *public, UNUSED int has_subset)
{
    XML_StopParser(((struct reader *)context)->parser, XML_FALSE);
}

static struct status *read_document(struct reader *reader, struct span document)
{
    XML_SetUserData(reader->parser, reader);
    XML_SetElementHandler(reader->parser, begin_element, end_element);
    XML_SetCharacterDataHandler(reader->parser, take_text);
    XML_SetStartDoctypeDeclHandler(reader->parser, refuse_doctype);

    bool is_whole = XML_Parse(reader->parser, document.data, (int)document.size, XML_TRUE);
    TRY(buffer_status(&reader->path));
    TRY(buffer_status(&reader->text));
    TRY(buffer_status(&reader->xml->leaves));
    return is_whole ? NULL
                    : status_new(STATUS_UNAVAILABLE, "the reply is not the XML of a store: %s",
                                 XML_ErrorString(XML_GetErrorCode(reader->parser)));
}

struct status *xml_parse(struct span document, struct xml *xml)
{
    struct reader reader = {XML_ParserCreate(NULL), xml};

    if (!reader.parser)
        return status_no_memory();

    /* A store that is slow to answer sends blanks first. */
    struct status *status = read_document(&reader, span_trim(document));
    if (status)
        xml_done(xml);
    buffer_done(&reader.path);
    buffer_done(&reader.text);
    XML_ParserFree(reader.parser);
    return status;
}

void xml_done(struct xml *xml)
{
    buffer_done(&xml->leaves);
}

const char *xml_next(struct span *rest, const char *tail)
{
    while (rest->size) {
        struct span path = span_take_until(rest, '\0'), text = span_take_until(rest, '\0');

        if (path.size >= strlen(tail) && string_equal(path.data + path.size - strlen(tail), tail))
            return text.data;
    }
    return NULL;
}

const char *xml_find(const struct xml *xml, const char *tail)
{
    struct span rest = buffer_span(&xml->leaves);

    return xml_next(&rest, tail);
}

void xml_append_text(struct buffer *document, struct span text)
{
    for (size_t i = 0; i < text.size; i++)
        buffer_printf(document, strchr("&<>", text.data[i]) ? "&#%d;" : "%c", text.data[i]);
}
