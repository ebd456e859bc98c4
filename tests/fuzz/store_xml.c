/* What an S3 server says yields no more text than it has. */
#include "fuzz.h"
#include "sandboxd/courier/xml.h"

static void fuzz(struct span input)
{
    auto_strings struct strings texts = {0};
    auto_free char *first = xml_text(input, "Contents", "Key");
    bool parsed = xml_texts(input, "Contents", "Key", &texts) == 0;
    size_t total = 0;

    for (size_t i = 0; i < texts.count; i++)
        total += strlen(texts.items[i]);
    /* In UTF-8, a character may take twice its bytes in another encoding. */
    require(total <= 2 * input.size);
    require(parsed && texts.count ? first && strcmp(first, texts.items[0]) == 0 : !first);
}
