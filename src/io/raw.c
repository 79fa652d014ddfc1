/* Interleaved I/Q without a description, in lines that may have bytes around them, as in CEOS. */
#include "io/input.h"

#include <inttypes.h>

static const chl_scalar *scalar_of(chl_format format) {
    if (format == CHL_FORMAT_CF32)
        return chl_scalar_find('f', 4);
    return chl_scalar_find(format == CHL_FORMAT_CU8 ? 'u' : 'i', format == CHL_FORMAT_CI16 ? 2 : 1);
}

chl_status chl_raw_open(chl_input *input, chl_error *error) {
    chl_reader_config *config = &input->config;
    input->flat = input->streaming && !config->samples && !config->line_prefix_bytes &&
                  !config->line_suffix_bytes;
    if (input->flat)
        config->samples = 1;
    const chl_scalar *scalar = scalar_of(config->format);
    if (!config->samples)
        return chl_fail(error, CHL_INVALID,
                        "a raw file does not say how long its lines are; give the complex samples "
                        "in each with --samples");
    const int64_t body_bytes = input->file_bytes - config->header_bytes;
    if (body_bytes <= 0)
        return chl_fail(error, CHL_INVALID,
                        "expected samples after a header of %" PRId64
                        " bytes, found a file of %" PRId64 " bytes",
                        config->header_bytes, input->file_bytes);
    const int64_t extra_bytes = config->line_prefix_bytes + config->line_suffix_bytes;
    const int64_t line_bytes = config->samples * 2 * scalar->bytes + extra_bytes;
    if (body_bytes % line_bytes)
        return chl_fail(error, CHL_INVALID,
                        "expected whole lines of %" PRId64 " bytes (%" PRId64
                        " samples of complex %s, and %" PRId64
                        " bytes of prefix and suffix), found %" PRId64
                        " bytes after a header of %" PRId64 ": %" PRId64 " lines and %" PRId64
                        " bytes over; the file is truncated, or --samples, --format or "
                        "--header-bytes is wrong",
                        line_bytes, config->samples, scalar->name, extra_bytes, body_bytes,
                        config->header_bytes, body_bytes / line_bytes, body_bytes % line_bytes);
    input->layout = (chl_file_layout){
        .lines = body_bytes / line_bytes,
        .samples = config->samples,
        .planes = {{scalar, config->header_bytes + config->line_prefix_bytes, line_bytes}},
        .big_endian = config->byte_order == 1,
        .scalar = scalar,
    };
    return CHL_OK;
}
