/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Endings that promise a file format which the sinks do not write. */

#include "formats/names.h"

typedef struct {
  const char *name;
  const char *endings[5];
  const char *signatures[3]; /* A file begins with one of them, at @offset. */
  guint offset;
} ForeignFormat;

static const ForeignFormat formats[] = {
    {.name = "NetCDF", .endings = {".nc"}, .signatures = {"CDF", "\x89HDF"}},
    {.name = "FITS",
     .endings = {".fits", ".fit", ".fts", ".sdfits", ".uvfits"},
     .signatures = {"SIMPLE"}},
    {.name = "MATLAB", .endings = {".mat"}, .signatures = {"MATLAB"}},
    {.name = "CBF", .endings = {".cbf"}, .signatures = {"###CBF"}},
    {.name = "LAS", .endings = {".las", ".laz"}, .signatures = {"LASF"}},
    {.name = "PLY", .endings = {".ply"}, .signatures = {"ply"}},
    {.name = "Parquet", .endings = {".parquet"}, .signatures = {"PAR1"}},
    {.name = "WAV", .endings = {".wav", ".wave"}, .signatures = {"RIFF", "RF64"}},
    {.name = "AIFF", .endings = {".aiff", ".aif"}, .signatures = {"FORM"}},
    {.name = "FLAC", .endings = {".flac"}, .signatures = {"fLaC"}},
    {.name = "Ogg", .endings = {".ogg", ".opus"}, .signatures = {"OggS"}},
    {.name = "MP3", .endings = {".mp3"}, .signatures = {"ID3", "\xFF"}},
    {.name = "TIFF", .endings = {".tiff", ".tif"}, .signatures = {"II*", "II+", "MM"}},
    {.name = "PNG", .endings = {".png"}, .signatures = {"\x89PNG"}},
    {.name = "JPEG", .endings = {".jpg", ".jpeg"}, .signatures = {"\xFF\xD8\xFF"}},
    {.name = "BMP", .endings = {".bmp"}, .signatures = {"BM"}},
    {.name = "Netpbm", .endings = {".pgm", ".ppm", ".pnm"}, .signatures = {"P"}},
    {.name = "MP4", .endings = {".mp4", ".mov"}, .signatures = {"ftyp"}, .offset = 4},
    {.name = "Matroska", .endings = {".mkv", ".webm"}, .signatures = {"\x1A\x45\xDF\xA3"}},
    {.name = "AVI", .endings = {".avi"}, .signatures = {"RIFF"}},
    {.name = "ZIP", .endings = {".zip", ".npz"}, .signatures = {"PK"}},
    {.name = "gzip", .endings = {".gz"}, .signatures = {"\x1F\x8B"}},
    {.name = "bzip2", .endings = {".bz2"}, .signatures = {"BZh"}},
    {.name = "xz", .endings = {".xz"}, .signatures = {"\3757zXZ"}},
    {.name = "Zstandard", .endings = {".zst"}, .signatures = {"\x28\xB5\x2F\xFD"}},
    {.name = "LZ4", .endings = {".lz4"}, .signatures = {"\x04\x22\x4D\x18"}},
};

static const ForeignFormat *find_format(const char *location) {
  for (const ForeignFormat *format = formats; format < formats + G_N_ELEMENTS(formats); format++)
    for (guint i = 0; i < G_N_ELEMENTS(format->endings) && format->endings[i]; i++)
      if (dq_name_ends_in(location, format->endings[i]))
        return format;
  return NULL;
}

gboolean dq_ending_check(const DqRecordSettings *settings, const guint8 *first, gsize size,
                         GError **error) {
  const ForeignFormat *format = settings->format ? NULL : find_format(settings->location);
  if (!format)
    return TRUE;
  for (guint i = 0; i < G_N_ELEMENTS(format->signatures) && format->signatures[i]; i++) {
    const char *signature = format->signatures[i];
    if (size > format->offset && memcmp(first + format->offset, signature,
                                        MIN(strlen(signature), size - format->offset)) == 0)
      return TRUE;
  }
  return dq_refuse(
      error,
      "location=%s promises a %s file, which this sink does not make. End the name in "
      ".npy, .h5, .sigmf-data, .pcapng or .raw, put an encoder before the sink, or set "
      "format=raw for bare bytes under this name.",
      settings->location, format->name);
}
