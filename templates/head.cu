{% for line in script %}// {{ line }}
{% endfor %}//
// Template: {{ kind }}, from {{ template }}. {{ summary }}
{% for header in headers %}#include "{{ header }}"
{% endfor %}
using real = {{ real }};
using fl::u64;
