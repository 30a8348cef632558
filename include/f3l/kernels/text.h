/* Text. Nothing here depends on the process's locale, or reads past text that is not valid UTF-8. */
#pragma once

#include <stdio.h>

#include "f3l/kernels/ints.h"

static inline bool continues_code_point(char byte) { return ((uint8_t)byte & 0xC0) == 0x80; }
static inline bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }

STRICT_KERNEL(text_length, 1) {
    size_t length = 0;
    for (size_t at = 0; at < x[0].text->length; at++)
        length += !continues_code_point(x[0].text->bytes[at]);
    return real_value(length);
}

STRICT_KERNEL(starts_with, 2) {
    const Text *text = x[0].text, *start = x[1].text;
    return real_value(start->length <= text->length && !memcmp(text->bytes, start->bytes, start->length));
}

STRICT_KERNEL(contains, 2) {
    const Text *text = x[0].text, *part = x[1].text;
    return real_value(!part->length || memmem(text->bytes, text->length, part->bytes, part->length));
}

/* A piece ends at the next separator, or if that is empty after one code point. */
static inline size_t end_of_piece(const Text *text, const Text *separator, size_t from) {
    if (!separator->length) {
        while (++from < text->length && continues_code_point(text->bytes[from]))
            continue;
        return from;
    }
    const char *found = memmem(text->bytes + from, text->length - from, separator->bytes, separator->length);
    return found ? (size_t)(found - text->bytes) : text->length;
}

STRICT_KERNEL(split, 2) {
    const Text *text = x[0].text, *separator = x[1].text;
    size_t count = 0;
    for (size_t from = 0; from < text->length + separator->length; count++)
        from = end_of_piece(text, separator, from) + separator->length;
    Collection *pieces = new_list(call->kept, KIND_TEXT, count);
    pieces->items.nulls = NULL;
    for (size_t at = 0, from = 0; at < count; at++) {
        size_t end = end_of_piece(text, separator, from);
        pieces->items.words[at].text = new_text(call->kept, text->bytes + from, end - from);
        from = end + separator->length;
    }
    return collection_value(pieces);
}

/* The other operands are two lists: each capital's UTF-8 as an ascending number, and its lower case. */
STRICT_KERNEL(lower, 3) {
    const Text *text = x[0].text;
    const Collection *capitals = x[1].collection, *lowered = x[2].collection;
    Mark mark = call->scratch->top;
    char *bytes = NEW(call->scratch, char, 2 * text->length); /* none grows by more than half */
    size_t length = 0;
    for (size_t at = 0, size; at < text->length; at += size) {
        Word letter = {.bits = (uint8_t)text->bytes[at]};
        for (size = 1; size < 4 && at + size < text->length && continues_code_point(text->bytes[at + size]);)
            letter.bits = letter.bits << 8 | (uint8_t)text->bytes[at + size++];
        if (size == 1) {
            bytes[length++] = (char)(letter.bits - 'A' < 26 ? letter.bits + 'a' - 'A' : letter.bits);
            continue;
        }
        size_t found = count_below(KIND_INT, capitals->items.words, capitals->length, letter);
        bool is_capital = found < capitals->length && capitals->items.words[found].bits == letter.bits;
        const Text *small = is_capital ? lowered->items.words[found].text : NULL;
        memcpy(bytes + length, small ? small->bytes : text->bytes + at, small ? small->length : size);
        length += small ? small->length : size;
    }
    bool is_unchanged = length == text->length && !memcmp(bytes, text->bytes, length);
    Value result = text_value(is_unchanged ? text : new_text(call->kept, bytes, length));
    rewind_to(call->scratch, mark);
    return result;
}

typedef struct {
    const char *at, *end;
} Cursor;

static inline bool take_byte(Cursor *cursor, char byte) {
    bool is_there = cursor->at < cursor->end && *cursor->at == byte;
    cursor->at += is_there;
    return is_there;
}

static inline bool take_minus(Cursor *cursor) { return !take_byte(cursor, '+') && take_byte(cursor, '-'); }

/* A sign and digits, to the end. A number too large for an int stays too large. */
static inline bool read_whole(Cursor cursor, __int128 *whole) {
    bool is_negative = take_minus(&cursor), has_digits = cursor.at < cursor.end;
    __int128 magnitude = 0;
    for (; cursor.at < cursor.end && is_digit(*cursor.at); cursor.at++) {
        if (magnitude <= UINT64_MAX)
            magnitude = 10 * magnitude + (*cursor.at - '0');
    }
    *whole = is_negative ? -magnitude : magnitude;
    return has_digits && cursor.at == cursor.end;
}

STRICT_KERNEL(text_to_int, 1) {
    __int128 whole;
    Cursor cursor = {x[0].text->bytes, x[0].text->bytes + x[0].text->length};
    return read_whole(cursor, &whole) ? checked_int(whole) : NULL_VALUE;
}

enum { EXPONENT_BYTES = 24 };

/* digits * 10 ** exponent. Written without a decimal point, it reads the same in every locale. */
static inline double scale_digits(char *digits, size_t count, long long exponent) {
    snprintf(digits + count, EXPONENT_BYTES, "e%lld", exponent);
    return strtod(digits, NULL);
}

static inline size_t take_digits(Cursor *cursor, char *to) {
    size_t count = 0;
    while (cursor->at < cursor->end && is_digit(*cursor->at))
        to[count++] = *cursor->at++;
    return count;
}

static inline double read_magnitude(Cursor cursor, char *digits) {
    const long long beyond_any = 1ll << 60;
    if (cursor.end - cursor.at == 3 && !memcmp(cursor.at, "inf", 3))
        return INFINITY;
    size_t whole = take_digits(&cursor, digits);
    size_t fraction = take_byte(&cursor, '.') ? take_digits(&cursor, digits + whole) : 0;
    __int128 exponent = 0;
    bool has_exponent = take_byte(&cursor, 'e') || take_byte(&cursor, 'E');
    if (!(whole + fraction) || (has_exponent ? !read_whole(cursor, &exponent) : cursor.at < cursor.end))
        return NAN;
    exponent = exponent > beyond_any ? beyond_any : exponent < -beyond_any ? -beyond_any : exponent;
    return scale_digits(digits, whole + fraction, (long long)exponent - (long long)fraction);
}

STRICT_KERNEL(text_to_float, 1) {
    Cursor cursor = {x[0].text->bytes, x[0].text->bytes + x[0].text->length};
    Mark mark = call->scratch->top;
    bool is_negative = take_minus(&cursor);
    double magnitude = read_magnitude(cursor, NEW(call->scratch, char, x[0].text->length + EXPONENT_BYTES));
    rewind_to(call->scratch, mark);
    return real_value(is_negative ? -magnitude : magnitude);
}

enum { NUMBER_BYTES = 64 };

STRICT_KERNEL(int_to_text, 1) {
    char bytes[NUMBER_BYTES];
    return text_value(new_text(call->kept, bytes, sprintf(bytes, "%lld", (long long)x[0].integer)));
}

/* The fewest digits that read back as the positive float. Gives the first one's power of ten. */
static inline int shortest_digits(double real, char *digits) {
    for (int count = isnormal(real) ? 15 : 1;; count++) {
        char printed[NUMBER_BYTES];
        const char *at = printed;
        unsigned long long nearest = 0;
        for (sprintf(printed, "%.*e", count - 1, real); *at != 'e'; at++)
            nearest = is_digit(*at) ? 10 * nearest + (*at - '0') : nearest;
        int scale = atoi(at + 1) - (count - 1);
        /* Floats are twice as far apart above a power of two, so there the next up may read back. */
        for (unsigned long long tried = nearest; tried <= nearest + 1; tried++) {
            int length = sprintf(digits, "%llu", tried), power = scale + length - 1;
            if (scale_digits(digits, length, scale) == real || count == 17) {
                while (digits[length - 1] == '0')
                    length--;
                digits[length] = 0;
                return power;
            }
        }
    }
}

/* As Python prints it. */
STRICT_KERNEL(float_to_text, 1) {
    static const char zeros[] = "0000000000000000";
    char bytes[2 * NUMBER_BYTES], digits[NUMBER_BYTES];
    double real = fabs(x[0].real);
    char *at = bytes + sprintf(bytes, "%s", x[0].real < 0 ? "-" : "");
    if (real == 0 || isinf(real)) {
        at += sprintf(at, "%s", real == 0 ? "0.0" : "inf");
    } else {
        int power = shortest_digits(real, digits), count = (int)strlen(digits);
        if (power < -4 || power >= 16)
            at += sprintf(at, "%c%s%se%+03d", digits[0], count > 1 ? "." : "", digits + 1, power);
        else if (power < 0)
            at += sprintf(at, "0.%.*s%s", -power - 1, zeros, digits);
        else if (count > power + 1)
            at += sprintf(at, "%.*s.%s", power + 1, digits, digits + power + 1);
        else
            at += sprintf(at, "%s%.*s.0", digits, power + 1 - count, zeros);
    }
    return text_value(new_text(call->kept, bytes, at - bytes));
}
