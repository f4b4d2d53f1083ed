#pragma once

#include <cairo-pdf.h>
#include <cairo.h>

#include "vendor/function_table.hpp"

#define RW_CAIRO_FUNCTIONS(X)            \
  X(cairo_arc)                           \
  X(cairo_close_path)                    \
  X(cairo_create)                        \
  X(cairo_destroy)                       \
  X(cairo_fill_preserve)                 \
  X(cairo_font_options_create)           \
  X(cairo_font_options_destroy)          \
  X(cairo_font_options_set_hint_metrics) \
  X(cairo_get_scaled_font)               \
  X(cairo_glyph_free)                    \
  X(cairo_image_surface_create)          \
  X(cairo_line_to)                       \
  X(cairo_move_to)                       \
  X(cairo_new_path)                      \
  X(cairo_pdf_surface_create_for_stream) \
  X(cairo_rectangle)                     \
  X(cairo_restore)                       \
  X(cairo_rotate)                        \
  X(cairo_save)                          \
  X(cairo_scale)                         \
  X(cairo_scaled_font_glyph_extents)     \
  X(cairo_scaled_font_text_to_glyphs)    \
  X(cairo_select_font_face)              \
  X(cairo_set_dash)                      \
  X(cairo_set_font_options)              \
  X(cairo_set_font_size)                 \
  X(cairo_set_line_width)                \
  X(cairo_set_source_rgb)                \
  X(cairo_show_page)                     \
  X(cairo_show_text)                     \
  X(cairo_status)                        \
  X(cairo_status_to_string)              \
  X(cairo_stroke)                        \
  X(cairo_surface_destroy)               \
  X(cairo_surface_finish)                \
  X(cairo_surface_status)                \
  X(cairo_surface_write_to_png_stream)   \
  X(cairo_translate)

namespace rw::tool::report {

struct Cairo {
  /// RW_ERROR_UNAVAILABLE, with the reason, if Cairo is not installed.
  static Result<Cairo> load();

  RW_CAIRO_FUNCTIONS(RW_TABLE_MEMBER)
};

}  // namespace rw::tool::report
