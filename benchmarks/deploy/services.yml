# One module run enables a unit, and starts or restarts it.
- name: Services
  systemd_service:
    name: "{{ item.unit }}"
    enabled: "{{ omit if item.site_owned else true }}"
    state: "{{ 'reloaded' if item.site_owned else 'restarted' if item.unit in stale else 'started' }}"
  loop: "{{ services | selectattr('stage', 'eq', stage) }}"
  when: not item.site_owned or item.unit in stale
  register: started

- name: Wait until they answer
  command: {argv: "{{ item.ready }}"}
  loop: "{{ started.results | select('changed') | map(attribute='item') | selectattr('ready') }}"
  register: result
  until: result.rc == 0
  changed_when: false
