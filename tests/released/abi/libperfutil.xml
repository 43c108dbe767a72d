<abi-corpus version='2.1' architecture='elf-amd-x86_64' soname='libperfutil.so.1'>
  <elf-function-symbols>
    <elf-symbol name='ITraceDisable' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ITraceEnableAll' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ITraceEnableCurrent' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ITraceEnableGreater' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ITraceEnableList' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ITraceEnablePid' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ITraceEnableRange' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ITraceInit' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ITraceMark' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ITraceOff' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ITraceOn' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ITraceSetSkipCount' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ITraceTerminate' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ITrace_Off' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ITrace_On_CurPID' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ITrace_On_GTPID' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ITrace_On_PIDList' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ITrace_Set_Skip_Count' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='IsDeviceDriverInstalled' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='IsItraceSupported' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='IsTraceActive' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='IsTraceOn' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='RcToString' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='SetProfilerRate' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='TraceDisable' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='TraceDiscard' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='TraceEnable' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='TraceInit' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='TraceOff' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='TraceOn' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='TraceQueryMajor' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='TraceResume' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='TraceSuspend' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='TraceTerminate' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='TraceWriteBufferToFile' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='mark_perfometer' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='perfometer' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='perfometer_count' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='perfometer_gauge' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='perfometer_update' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='stop_perfometer' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
  </elf-function-symbols>
  <abi-instr address-size='64' path='itrace.c' language='LANG_C11'>
    <type-decl name='char' size-in-bits='8' id='a84c031d'/>
    <type-decl name='int' size-in-bits='32' id='95e97e5e'/>
    <typedef-decl name='__uint32_t' type-id='f0981eeb' id='62f1140c'/>
    <typedef-decl name='uint32_t' type-id='62f1140c' id='8f92235e'/>
    <type-decl name='unsigned int' size-in-bits='32' id='f0981eeb'/>
    <qualified-type-def type-id='a84c031d' const='yes' id='9b45d938'/>
    <pointer-type-def type-id='9b45d938' size-in-bits='64' id='80f4b756'/>
    <qualified-type-def type-id='8f92235e' const='yes' id='b9930aae'/>
    <pointer-type-def type-id='b9930aae' size-in-bits='64' id='a6798dcc'/>
    <function-decl name='ITrace_On_CurPID' mangled-name='ITrace_On_CurPID' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='ITrace_On_CurPID'>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='ITrace_On_PIDList' mangled-name='ITrace_On_PIDList' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='ITrace_On_PIDList'>
      <parameter type-id='a6798dcc' name='pids'/>
      <parameter type-id='95e97e5e' name='count'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='ITrace_On_GTPID' mangled-name='ITrace_On_GTPID' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='ITrace_On_GTPID'>
      <parameter type-id='8f92235e' name='pid'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='ITrace_Off' mangled-name='ITrace_Off' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='ITrace_Off'>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='ITraceMark' mangled-name='ITraceMark' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='ITraceMark'>
      <parameter type-id='80f4b756' name='label'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='ITraceInit' mangled-name='ITraceInit' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='ITraceInit'>
      <parameter type-id='8f92235e' name='flags'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='ITraceTerminate' mangled-name='ITraceTerminate' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='ITraceTerminate'>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='ITraceEnableCurrent' mangled-name='ITraceEnableCurrent' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='ITraceEnableCurrent'>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='ITraceEnablePid' mangled-name='ITraceEnablePid' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='ITraceEnablePid'>
      <parameter type-id='8f92235e' name='pid'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='ITraceEnableList' mangled-name='ITraceEnableList' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='ITraceEnableList'>
      <parameter type-id='a6798dcc' name='pids'/>
      <parameter type-id='95e97e5e' name='count'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='ITraceEnableRange' mangled-name='ITraceEnableRange' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='ITraceEnableRange'>
      <parameter type-id='8f92235e' name='first_pid'/>
      <parameter type-id='8f92235e' name='last_pid'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='ITraceEnableGreater' mangled-name='ITraceEnableGreater' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='ITraceEnableGreater'>
      <parameter type-id='8f92235e' name='pid'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='ITraceEnableAll' mangled-name='ITraceEnableAll' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='ITraceEnableAll'>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='ITraceDisable' mangled-name='ITraceDisable' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='ITraceDisable'>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='ITraceOn' mangled-name='ITraceOn' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='ITraceOn'>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='ITraceOff' mangled-name='ITraceOff' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='ITraceOff'>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='ITraceSetSkipCount' mangled-name='ITraceSetSkipCount' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='ITraceSetSkipCount'>
      <parameter type-id='8f92235e' name='count'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='ITrace_Set_Skip_Count' mangled-name='ITrace_Set_Skip_Count' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='ITrace_Set_Skip_Count'>
      <parameter type-id='8f92235e' name='count'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='IsItraceSupported' mangled-name='IsItraceSupported' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='IsItraceSupported'>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='IsDeviceDriverInstalled' mangled-name='IsDeviceDriverInstalled' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='IsDeviceDriverInstalled'>
      <return type-id='95e97e5e'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='return_codes.c' language='LANG_C11'>
    <function-decl name='RcToString' mangled-name='RcToString' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='RcToString'>
      <parameter type-id='95e97e5e' name='rc'/>
      <return type-id='80f4b756'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='trace.c' language='LANG_C11'>
    <function-decl name='TraceInit' mangled-name='TraceInit' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='TraceInit'>
      <parameter type-id='8f92235e' name='bytes'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='TraceTerminate' mangled-name='TraceTerminate' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='TraceTerminate'>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='TraceOn' mangled-name='TraceOn' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='TraceOn'>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='TraceOff' mangled-name='TraceOff' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='TraceOff'>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='TraceSuspend' mangled-name='TraceSuspend' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='TraceSuspend'>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='TraceResume' mangled-name='TraceResume' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='TraceResume'>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='TraceDiscard' mangled-name='TraceDiscard' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='TraceDiscard'>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='TraceEnable' mangled-name='TraceEnable' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='TraceEnable'>
      <parameter type-id='95e97e5e' name='major'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='TraceDisable' mangled-name='TraceDisable' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='TraceDisable'>
      <parameter type-id='95e97e5e' name='major'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='TraceQueryMajor' mangled-name='TraceQueryMajor' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='TraceQueryMajor'>
      <parameter type-id='95e97e5e' name='major'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='TraceWriteBufferToFile' mangled-name='TraceWriteBufferToFile' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='TraceWriteBufferToFile'>
      <parameter type-id='80f4b756' name='path'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='SetProfilerRate' mangled-name='SetProfilerRate' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='SetProfilerRate'>
      <parameter type-id='8f92235e' name='samples_per_second'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='IsTraceOn' mangled-name='IsTraceOn' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='IsTraceOn'>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='IsTraceActive' mangled-name='IsTraceActive' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='IsTraceActive'>
      <return type-id='95e97e5e'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='marks.c' language='LANG_C11'>
    <type-decl name='double' size-in-bits='64' id='a0eb0f08'/>
    <type-decl name='void' id='48b5725f'/>
    <function-decl name='perfometer_update' mangled-name='perfometer_update' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='perfometer_update'>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='mark_perfometer' mangled-name='mark_perfometer' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='mark_perfometer'>
      <parameter type-id='95e97e5e' name='color'/>
      <parameter type-id='80f4b756' name='label'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='perfometer_count' mangled-name='perfometer_count' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='perfometer_count'>
      <parameter type-id='80f4b756' name='name'/>
      <parameter type-id='a0eb0f08' name='amount'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='perfometer_gauge' mangled-name='perfometer_gauge' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='perfometer_gauge'>
      <parameter type-id='80f4b756' name='name'/>
      <parameter type-id='a0eb0f08' name='value'/>
      <return type-id='48b5725f'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='monitoring.c' language='LANG_C11'>
    <function-decl name='stop_perfometer' mangled-name='stop_perfometer' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='stop_perfometer'>
      <return type-id='48b5725f'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='perfometer.c' language='LANG_C11'>
    <function-decl name='perfometer' mangled-name='perfometer' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='perfometer'>
      <return type-id='48b5725f'/>
    </function-decl>
  </abi-instr>
</abi-corpus>
