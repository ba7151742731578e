# Writes report_files.h, which holds the page, styles and scripts of server/report as strings.

# Sets `result` to the files that match, joined in the order of their names.
function(join_report_files result pattern)
  file(GLOB files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/server/report/${pattern})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  set(joined "")
  foreach(file IN LISTS files)
    file(READ ${file} text)
    string(APPEND joined "${text}")
  endforeach()
  set(${result} "${joined}" PARENT_SCOPE)
endfunction()

join_report_files(report_html *.html)
join_report_files(report_style *.css)
join_report_files(report_script *.js)
file(CONFIGURE OUTPUT ${generated_dir}/report_files.h @ONLY CONTENT [[
#pragma once

namespace shardplan {

constexpr const char* kReportHtml = R"report(@report_html@)report";
constexpr const char* kReportStyle = R"report(@report_style@)report";
constexpr const char* kReportScript = R"report(@report_script@)report";

}  // namespace shardplan
]])
