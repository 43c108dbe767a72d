<abi-corpus version='2.1' architecture='elf-amd-x86_64' soname='libnrm.so.1'>
  <elf-function-symbols>
    <elf-symbol name='nrm_arch_name' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nrm_category_name' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nrm_decode' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nrm_error_errno' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nrm_error_free' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nrm_error_message' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nrm_event_kind_name' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nrm_gap_reason_name' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nrm_insn_accesses' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nrm_reader_block' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nrm_reader_close' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nrm_reader_damage' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nrm_reader_frame' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nrm_reader_info' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nrm_reader_mapping' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nrm_reader_module' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nrm_reader_next' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nrm_reader_next_insn' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nrm_reader_open' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nrm_reader_property' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nrm_reader_select' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nrm_reader_symbol' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nrm_reader_symbol_at' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nrm_reader_task' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nrm_sample_state_name' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nrm_task_change_name' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='nrm_transition_name' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
  </elf-function-symbols>
  <abi-instr address-size='64' path='arch.c' language='LANG_C11'>
    <type-decl name='bool' size-in-bits='8' id='c894953d'/>
    <type-decl name='char' size-in-bits='8' id='a84c031d'/>
    <class-decl name='nrm_facts' size-in-bits='256' is-struct='yes' visibility='default' id='133676f8'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='target' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='access_size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='length' type-id='b96825af' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='104'>
        <var-decl name='flow' type-id='b96825af' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='112'>
        <var-decl name='category' type-id='b96825af' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='120'>
        <var-decl name='flags' type-id='b96825af' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='reads' type-id='13339fda' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='writes' type-id='13339fda' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='__uint32_t' type-id='f0981eeb' id='62f1140c'/>
    <typedef-decl name='__uint64_t' type-id='f0981eec' id='8910171f'/>
    <typedef-decl name='__uint8_t' type-id='002ac4a6' id='c51d6389'/>
    <typedef-decl name='size_t' type-id='f0981eec' id='b59d7dce'/>
    <typedef-decl name='uint32_t' type-id='62f1140c' id='8f92235e'/>
    <typedef-decl name='uint64_t' type-id='8910171f' id='9c313c2d'/>
    <typedef-decl name='uint8_t' type-id='c51d6389' id='b96825af'/>
    <array-type-def dimensions='1' type-id='b96825af' size-in-bits='64' id='13339fda'>
      <subrange length='8' type-id='f0981eec' id='56e0c0b1'/>
    </array-type-def>
    <type-decl name='unsigned char' size-in-bits='8' id='002ac4a6'/>
    <type-decl name='unsigned int' size-in-bits='32' id='f0981eeb'/>
    <type-decl name='unsigned long int' size-in-bits='64' id='f0981eec'/>
    <qualified-type-def type-id='a84c031d' const='yes' id='9b45d938'/>
    <pointer-type-def type-id='9b45d938' size-in-bits='64' id='80f4b756'/>
    <qualified-type-def type-id='b96825af' const='yes' id='2b61797f'/>
    <pointer-type-def type-id='2b61797f' size-in-bits='64' id='9f7200cf'/>
    <pointer-type-def type-id='133676f8' size-in-bits='64' id='55d9846e'/>
    <function-decl name='nrm_decode' mangled-name='nrm_decode' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nrm_decode'>
      <parameter type-id='8f92235e' name='arch'/>
      <parameter type-id='9f7200cf' name='bytes'/>
      <parameter type-id='b59d7dce' name='size'/>
      <parameter type-id='9c313c2d' name='address'/>
      <parameter type-id='55d9846e' name='ret'/>
      <return type-id='c894953d'/>
    </function-decl>
    <function-decl name='nrm_arch_name' mangled-name='nrm_arch_name' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nrm_arch_name'>
      <parameter type-id='8f92235e' name='arch'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='nrm_category_name' mangled-name='nrm_category_name' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nrm_category_name'>
      <parameter type-id='8f92235e' name='category'/>
      <return type-id='80f4b756'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='error.c' language='LANG_C11'>
    <type-decl name='int' size-in-bits='32' id='95e97e5e'/>
    <qualified-type-def type-id='154357b5' const='yes' id='1f399252'/>
    <pointer-type-def type-id='1f399252' size-in-bits='64' id='9fa192e8'/>
    <pointer-type-def type-id='154357b5' size-in-bits='64' id='17930c15'/>
    <type-decl name='void' id='48b5725f'/>
    <class-decl name='nrm_error' is-struct='yes' visibility='default' is-declaration-only='yes' id='154357b5'/>
    <function-decl name='nrm_error_message' mangled-name='nrm_error_message' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nrm_error_message'>
      <parameter type-id='9fa192e8' name='error'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='nrm_error_errno' mangled-name='nrm_error_errno' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nrm_error_errno'>
      <parameter type-id='9fa192e8' name='error'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='nrm_error_free' mangled-name='nrm_error_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nrm_error_free'>
      <parameter type-id='17930c15' name='error'/>
      <return type-id='48b5725f'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='names.c' language='LANG_C11'>
    <function-decl name='nrm_event_kind_name' mangled-name='nrm_event_kind_name' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nrm_event_kind_name'>
      <parameter type-id='9c313c2d' name='kind'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='nrm_task_change_name' mangled-name='nrm_task_change_name' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nrm_task_change_name'>
      <parameter type-id='9c313c2d' name='what'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='nrm_transition_name' mangled-name='nrm_transition_name' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nrm_transition_name'>
      <parameter type-id='9c313c2d' name='what'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='nrm_gap_reason_name' mangled-name='nrm_gap_reason_name' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nrm_gap_reason_name'>
      <parameter type-id='9c313c2d' name='reason'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='nrm_sample_state_name' mangled-name='nrm_sample_state_name' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nrm_sample_state_name'>
      <parameter type-id='9c313c2d' name='state'/>
      <return type-id='80f4b756'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='operands.c' language='LANG_C11'>
    <type-decl name='long int' size-in-bits='64' id='95e97e5f'/>
    <class-decl name='nrm_access' size-in-bits='192' is-struct='yes' visibility='default' id='7b8ac23f'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='address' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='size' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='write' type-id='c894953d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='nrm_block' size-in-bits='384' is-struct='yes' visibility='default' id='41f904a6'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='id' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='mapping' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='generation' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='flags' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='insn_count' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='160'>
        <var-decl name='operand_count' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='value_count' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='insns' type-id='f648c278' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='operands' type-id='8bde1939' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='nrm_insn' size-in-bits='256' is-struct='yes' visibility='default' id='0d7cd887'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='address' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='first_operand' type-id='149c6638' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='80'>
        <var-decl name='operand_count' type-id='b96825af' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='88'>
        <var-decl name='length' type-id='b96825af' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='bytes' type-id='fa9986a5' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='nrm_operand' size-in-bits='192' is-struct='yes' visibility='default' id='aa337852'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='displacement' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='form' type-id='b96825af' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='104'>
        <var-decl name='flags' type-id='b96825af' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='112'>
        <var-decl name='segment' type-id='b96825af' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='120'>
        <var-decl name='base' type-id='b96825af' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='index' type-id='b96825af' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='136'>
        <var-decl name='shift' type-id='b96825af' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='144'>
        <var-decl name='extra' type-id='b96825af' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='152'>
        <var-decl name='lanes' type-id='b96825af' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='__int64_t' type-id='95e97e5f' id='0c9942d2'/>
    <typedef-decl name='__uint16_t' type-id='f0981eed' id='253c2d2a'/>
    <typedef-decl name='int64_t' type-id='0c9942d2' id='9da381c4'/>
    <typedef-decl name='uint16_t' type-id='253c2d2a' id='149c6638'/>
    <array-type-def dimensions='1' type-id='b96825af' size-in-bits='128' id='fa9986a5'>
      <subrange length='16' type-id='f0981eec' id='848d0938'/>
    </array-type-def>
    <type-decl name='unsigned short int' size-in-bits='16' id='f0981eed'/>
    <qualified-type-def type-id='41f904a6' const='yes' id='b3570b5d'/>
    <pointer-type-def type-id='b3570b5d' size-in-bits='64' id='c9070c55'/>
    <qualified-type-def type-id='0d7cd887' const='yes' id='cad59e82'/>
    <pointer-type-def type-id='cad59e82' size-in-bits='64' id='f648c278'/>
    <qualified-type-def type-id='aa337852' const='yes' id='d9e869a9'/>
    <pointer-type-def type-id='d9e869a9' size-in-bits='64' id='8bde1939'/>
    <qualified-type-def type-id='9c313c2d' const='yes' id='c3b7ba7d'/>
    <pointer-type-def type-id='c3b7ba7d' size-in-bits='64' id='713a56f5'/>
    <pointer-type-def type-id='7b8ac23f' size-in-bits='64' id='08e90137'/>
    <function-decl name='nrm_insn_accesses' mangled-name='nrm_insn_accesses' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nrm_insn_accesses'>
      <parameter type-id='c9070c55' name='block'/>
      <parameter type-id='f648c278' name='insn'/>
      <parameter type-id='713a56f5' name='values'/>
      <parameter type-id='08e90137' name='out'/>
      <return type-id='f0981eeb'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='reader.c' language='LANG_C11'>
    <type-decl name='double' size-in-bits='64' id='a0eb0f08'/>
    <array-type-def dimensions='1' type-id='7b8ac23f' size-in-bits='12288' id='92565e91'>
      <subrange length='64' type-id='f0981eec' id='b10be967'/>
    </array-type-def>
    <class-decl name='nrm_event' size-in-bits='896' is-struct='yes' visibility='default' id='a90adb0b'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='kind' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='task' type-id='6c6d7ef1' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='time' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='position' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='text' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='' type-id='ac5ab595' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='nrm_executed' size-in-bits='12544' is-struct='yes' visibility='default' id='20dd8ab0'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='task' type-id='6c6d7ef1' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='block' type-id='c9070c55' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='insn' type-id='f648c278' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='access_count' type-id='f0981eeb' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='accesses' type-id='92565e91' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='nrm_frame' size-in-bits='192' is-struct='yes' visibility='default' id='b952f9e2'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='id' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='caller' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='mapping' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='flags' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='address' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='nrm_info' size-in-bits='704' is-struct='yes' visibility='default' id='0cac3529'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='version' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='arch' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='capabilities' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='cpus' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='cpu_hz' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='start_time' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='start_realtime' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='engine' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='command' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='host' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='kernel' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='end_time' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='instructions' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='nrm_mapping' size-in-bits='320' is-struct='yes' visibility='default' id='c0c27091'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='id' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='module' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='start' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='end' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='file_offset' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='bias' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='nrm_module' size-in-bits='192' is-struct='yes' visibility='default' id='784f3409'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='id' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='kind' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='path' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='build_id' type-id='80f4b756' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='nrm_symbol' size-in-bits='256' is-struct='yes' visibility='default' id='e4f48a25'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='id' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='module' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='start' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='size' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='name' type-id='80f4b756' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='nrm_task' size-in-bits='320' is-struct='yes' visibility='default' id='82ddecc0'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='id' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='pid' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='tid' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='process_name' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='thread_name' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='instructions' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='__anonymous_struct__5' size-in-bits='64' is-struct='yes' is-anonymous='yes' visibility='default' id='e7f43f72'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='value' type-id='a0eb0f08' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='__anonymous_struct__' size-in-bits='256' is-struct='yes' is-anonymous='yes' visibility='default' id='e7f43f73'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='block_count' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='instructions' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='blocks' type-id='a6798dcc' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='values' type-id='713a56f5' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='__anonymous_struct__6' size-in-bits='64' is-struct='yes' is-anonymous='yes' visibility='default' id='e7f43f74'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='color' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='__anonymous_struct__4' size-in-bits='320' is-struct='yes' is-anonymous='yes' visibility='default' id='e7f43f75'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='frame' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='weight' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='state' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='stack_end' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='cpu' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='__anonymous_struct__7' size-in-bits='128' is-struct='yes' is-anonymous='yes' visibility='default' id='e7f43f76'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='reason' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='count' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='__anonymous_struct__8' size-in-bits='576' is-struct='yes' is-anonymous='yes' visibility='default' id='e7f43f77'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='value' type-id='c5d13f42' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='__anonymous_struct__2' size-in-bits='256' is-struct='yes' is-anonymous='yes' visibility='default' id='e7f43f78'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='start' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='end' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='file_offset' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='protection' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='__anonymous_struct__3' size-in-bits='192' is-struct='yes' is-anonymous='yes' visibility='default' id='e7f43f79'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='what' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='number' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='address' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='__anonymous_struct__1' size-in-bits='128' is-struct='yes' is-anonymous='yes' visibility='default' id='e7f43f7a'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='what' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='value' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='__int32_t' type-id='95e97e5e' id='33f57a65'/>
    <typedef-decl name='int32_t' type-id='33f57a65' id='3ff5601b'/>
    <array-type-def dimensions='1' type-id='9c313c2d' size-in-bits='512' id='c5d13f42'>
      <subrange length='8' type-id='f0981eec' id='56e0c0b1'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='9c313c2d' size-in-bits='576' id='81ce959f'>
      <subrange length='9' type-id='f0981eec' id='12e4273c'/>
    </array-type-def>
    <union-decl name='__anonymous_union__' size-in-bits='576' is-anonymous='yes' visibility='default' id='ac5ab595'>
      <data-member access='public'>
        <var-decl name='numbers' type-id='81ce959f' visibility='default'/>
      </data-member>
      <data-member access='public'>
        <var-decl name='run' type-id='e7f43f73' visibility='default'/>
      </data-member>
      <data-member access='public'>
        <var-decl name='change' type-id='e7f43f7a' visibility='default'/>
      </data-member>
      <data-member access='public'>
        <var-decl name='map' type-id='e7f43f78' visibility='default'/>
      </data-member>
      <data-member access='public'>
        <var-decl name='transition' type-id='e7f43f79' visibility='default'/>
      </data-member>
      <data-member access='public'>
        <var-decl name='sample' type-id='e7f43f75' visibility='default'/>
      </data-member>
      <data-member access='public'>
        <var-decl name='counter' type-id='e7f43f72' visibility='default'/>
      </data-member>
      <data-member access='public'>
        <var-decl name='mark' type-id='e7f43f74' visibility='default'/>
      </data-member>
      <data-member access='public'>
        <var-decl name='gap' type-id='e7f43f76' visibility='default'/>
      </data-member>
      <data-member access='public'>
        <var-decl name='reg' type-id='e7f43f77' visibility='default'/>
      </data-member>
    </union-decl>
    <qualified-type-def type-id='a90adb0b' const='yes' id='15703afc'/>
    <pointer-type-def type-id='15703afc' size-in-bits='64' id='95ac9ee2'/>
    <pointer-type-def type-id='95ac9ee2' size-in-bits='64' id='66bdf4d8'/>
    <qualified-type-def type-id='20dd8ab0' const='yes' id='0cb637a5'/>
    <pointer-type-def type-id='0cb637a5' size-in-bits='64' id='91d9761d'/>
    <pointer-type-def type-id='91d9761d' size-in-bits='64' id='d0551895'/>
    <qualified-type-def type-id='b952f9e2' const='yes' id='5e0ab9a1'/>
    <pointer-type-def type-id='5e0ab9a1' size-in-bits='64' id='95e215d1'/>
    <qualified-type-def type-id='0cac3529' const='yes' id='ac094918'/>
    <pointer-type-def type-id='ac094918' size-in-bits='64' id='049e39b6'/>
    <qualified-type-def type-id='c0c27091' const='yes' id='51359ba2'/>
    <pointer-type-def type-id='51359ba2' size-in-bits='64' id='5f63d718'/>
    <qualified-type-def type-id='784f3409' const='yes' id='4443fc8c'/>
    <pointer-type-def type-id='4443fc8c' size-in-bits='64' id='1d06b952'/>
    <qualified-type-def type-id='91519f4a' const='yes' id='53cf460f'/>
    <pointer-type-def type-id='53cf460f' size-in-bits='64' id='144b6c3f'/>
    <qualified-type-def type-id='e4f48a25' const='yes' id='080d0580'/>
    <pointer-type-def type-id='080d0580' size-in-bits='64' id='567fea9e'/>
    <qualified-type-def type-id='82ddecc0' const='yes' id='fbdfdfc1'/>
    <pointer-type-def type-id='fbdfdfc1' size-in-bits='64' id='6c6d7ef1'/>
    <qualified-type-def type-id='8f92235e' const='yes' id='b9930aae'/>
    <pointer-type-def type-id='b9930aae' size-in-bits='64' id='a6798dcc'/>
    <pointer-type-def type-id='91519f4a' size-in-bits='64' id='f4f4c628'/>
    <pointer-type-def type-id='f4f4c628' size-in-bits='64' id='9f53b526'/>
    <class-decl name='nrm_error' is-struct='yes' visibility='default' is-declaration-only='yes' id='154357b6'/>
    <class-decl name='nrm_reader' is-struct='yes' visibility='default' is-declaration-only='yes' id='91519f4a'/>
    <function-decl name='nrm_reader_open' mangled-name='nrm_reader_open' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nrm_reader_open'>
      <parameter type-id='80f4b756' name='path'/>
      <parameter type-id='9f53b526' name='ret'/>
      <return type-id='17930c15'/>
    </function-decl>
    <function-decl name='nrm_reader_close' mangled-name='nrm_reader_close' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nrm_reader_close'>
      <parameter type-id='f4f4c628' name='reader'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='nrm_reader_info' mangled-name='nrm_reader_info' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nrm_reader_info'>
      <parameter type-id='144b6c3f' name='reader'/>
      <return type-id='049e39b6'/>
    </function-decl>
    <function-decl name='nrm_reader_property' mangled-name='nrm_reader_property' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nrm_reader_property'>
      <parameter type-id='144b6c3f' name='reader'/>
      <parameter type-id='80f4b756' name='key'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='nrm_reader_damage' mangled-name='nrm_reader_damage' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nrm_reader_damage'>
      <parameter type-id='144b6c3f' name='reader'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='nrm_reader_task' mangled-name='nrm_reader_task' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nrm_reader_task'>
      <parameter type-id='144b6c3f' name='reader'/>
      <parameter type-id='8f92235e' name='id'/>
      <return type-id='6c6d7ef1'/>
    </function-decl>
    <function-decl name='nrm_reader_module' mangled-name='nrm_reader_module' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nrm_reader_module'>
      <parameter type-id='144b6c3f' name='reader'/>
      <parameter type-id='8f92235e' name='id'/>
      <return type-id='1d06b952'/>
    </function-decl>
    <function-decl name='nrm_reader_mapping' mangled-name='nrm_reader_mapping' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nrm_reader_mapping'>
      <parameter type-id='144b6c3f' name='reader'/>
      <parameter type-id='8f92235e' name='id'/>
      <return type-id='5f63d718'/>
    </function-decl>
    <function-decl name='nrm_reader_symbol' mangled-name='nrm_reader_symbol' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nrm_reader_symbol'>
      <parameter type-id='144b6c3f' name='reader'/>
      <parameter type-id='8f92235e' name='id'/>
      <return type-id='567fea9e'/>
    </function-decl>
    <function-decl name='nrm_reader_frame' mangled-name='nrm_reader_frame' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nrm_reader_frame'>
      <parameter type-id='144b6c3f' name='reader'/>
      <parameter type-id='8f92235e' name='id'/>
      <return type-id='95e215d1'/>
    </function-decl>
    <function-decl name='nrm_reader_block' mangled-name='nrm_reader_block' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nrm_reader_block'>
      <parameter type-id='144b6c3f' name='reader'/>
      <parameter type-id='8f92235e' name='id'/>
      <return type-id='c9070c55'/>
    </function-decl>
    <function-decl name='nrm_reader_symbol_at' mangled-name='nrm_reader_symbol_at' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nrm_reader_symbol_at'>
      <parameter type-id='144b6c3f' name='reader'/>
      <parameter type-id='8f92235e' name='mapping'/>
      <parameter type-id='9c313c2d' name='address'/>
      <return type-id='567fea9e'/>
    </function-decl>
    <function-decl name='nrm_reader_select' mangled-name='nrm_reader_select' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nrm_reader_select'>
      <parameter type-id='f4f4c628' name='reader'/>
      <parameter type-id='3ff5601b' name='tid'/>
      <parameter type-id='9c313c2d' name='skip'/>
      <parameter type-id='9c313c2d' name='count'/>
      <return type-id='17930c15'/>
    </function-decl>
    <function-decl name='nrm_reader_next' mangled-name='nrm_reader_next' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nrm_reader_next'>
      <parameter type-id='f4f4c628' name='reader'/>
      <parameter type-id='66bdf4d8' name='ret'/>
      <return type-id='17930c15'/>
    </function-decl>
    <function-decl name='nrm_reader_next_insn' mangled-name='nrm_reader_next_insn' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='nrm_reader_next_insn'>
      <parameter type-id='f4f4c628' name='reader'/>
      <parameter type-id='d0551895' name='ret'/>
      <return type-id='17930c15'/>
    </function-decl>
  </abi-instr>
</abi-corpus>
