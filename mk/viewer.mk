# SPDX-License-Identifier: GPL-3.0-or-later
# The page of post -html, -serve and -diff -flamegraph.

$(BUILD)/generated/viewer_page_files.c: \
	$(wildcard web/*.css web/*.js post/viewer/page/*.css post/viewer/page/*.js)
$(BUILD)/bin/post $(POST_ARCHIVE): $(BUILD)/obj/generated/viewer_page_files.o
POST_LIBS += $(HTTP_LIBS)
