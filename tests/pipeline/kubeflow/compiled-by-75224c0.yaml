# PIPELINE DEFINITION
# Name: tidegate-census
# Description: Checks the data, trains, compares with the version in service, and pushes if it passes.
# Inputs:
#    accept_data_changes: bool [Default: False]
#    eval_data: str [Default: 'preset:census/adult.test.gz']
#    overrides: str [Default: '']
#    push: bool [Default: True]
#    root: str [Default: '/mnt/tidegate/runs/census']
#    skip_comparison: bool [Default: False]
#    train_data: str [Default: 'preset:census/adult.data.gz']
# Outputs:
#    report-metrics: system.Metrics
components:
  comp-baseline:
    executorLabel: exec-baseline
    inputDefinitions:
      parameters:
        accept_data_changes:
          parameterType: BOOLEAN
        attachments:
          parameterType: STRING
        config:
          parameterType: STRING
        eval_data:
          parameterType: STRING
        overrides:
          parameterType: STRING
        push:
          parameterType: BOOLEAN
        root:
          parameterType: STRING
        skip_comparison:
          parameterType: BOOLEAN
        train_data:
          parameterType: STRING
        version:
          parameterType: STRING
    outputDefinitions:
      parameters:
        Output:
          parameterType: STRING
  comp-condition-1:
    dag:
      tasks:
        refused:
          cachingOptions: {}
          componentRef:
            name: comp-refused
          inputs:
            parameters:
              exit_code:
                runtimeValue:
                  constant: 3.0
              reasons:
                componentInputParameter: pipelinechannel--report-reasons
          taskInfo:
            name: refused
    inputDefinitions:
      parameters:
        pipelinechannel--report-Output:
          parameterType: STRING
        pipelinechannel--report-reasons:
          parameterType: STRING
  comp-condition-2:
    dag:
      tasks:
        stopped:
          cachingOptions: {}
          componentRef:
            name: comp-stopped
          inputs:
            parameters:
              exit_code:
                runtimeValue:
                  constant: 2.0
              reasons:
                componentInputParameter: pipelinechannel--report-reasons
          taskInfo:
            name: stopped
    inputDefinitions:
      parameters:
        pipelinechannel--report-Output:
          parameterType: STRING
        pipelinechannel--report-reasons:
          parameterType: STRING
  comp-data-check:
    executorLabel: exec-data-check
    inputDefinitions:
      parameters:
        node:
          parameterType: STRING
        run:
          parameterType: STRING
    outputDefinitions:
      parameters:
        Output:
          parameterType: STRING
  comp-evaluator:
    executorLabel: exec-evaluator
    inputDefinitions:
      parameters:
        node:
          parameterType: STRING
        run:
          parameterType: STRING
    outputDefinitions:
      parameters:
        Output:
          parameterType: STRING
  comp-example-gen:
    executorLabel: exec-example-gen
    inputDefinitions:
      parameters:
        node:
          parameterType: STRING
        run:
          parameterType: STRING
    outputDefinitions:
      parameters:
        Output:
          parameterType: STRING
  comp-pusher:
    executorLabel: exec-pusher
    inputDefinitions:
      parameters:
        node:
          parameterType: STRING
        run:
          parameterType: STRING
    outputDefinitions:
      parameters:
        Output:
          parameterType: STRING
  comp-refused:
    executorLabel: exec-refused
    inputDefinitions:
      parameters:
        exit_code:
          parameterType: NUMBER_INTEGER
        reasons:
          parameterType: STRING
  comp-report:
    executorLabel: exec-report
    inputDefinitions:
      parameters:
        run:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        metrics:
          artifactType:
            schemaTitle: system.Metrics
            schemaVersion: 0.0.1
        report:
          artifactType:
            schemaTitle: system.HTML
            schemaVersion: 0.0.1
      parameters:
        Output:
          parameterType: STRING
        reasons:
          parameterType: STRING
  comp-schema:
    executorLabel: exec-schema
    inputDefinitions:
      parameters:
        node:
          parameterType: STRING
        run:
          parameterType: STRING
    outputDefinitions:
      parameters:
        Output:
          parameterType: STRING
  comp-statistics-gen:
    executorLabel: exec-statistics-gen
    inputDefinitions:
      parameters:
        node:
          parameterType: STRING
        run:
          parameterType: STRING
    outputDefinitions:
      parameters:
        Output:
          parameterType: STRING
  comp-stopped:
    executorLabel: exec-stopped
    inputDefinitions:
      parameters:
        exit_code:
          parameterType: NUMBER_INTEGER
        reasons:
          parameterType: STRING
  comp-trainer:
    executorLabel: exec-trainer
    inputDefinitions:
      parameters:
        node:
          parameterType: STRING
        run:
          parameterType: STRING
    outputDefinitions:
      parameters:
        Output:
          parameterType: STRING
  comp-transform:
    executorLabel: exec-transform
    inputDefinitions:
      parameters:
        node:
          parameterType: STRING
        run:
          parameterType: STRING
    outputDefinitions:
      parameters:
        Output:
          parameterType: STRING
deploymentSpec:
  executors:
    exec-baseline:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - _begin
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef _begin(\n    version: str,\n    config: str,\n    attachments:\
          \ str,\n    train_data: str,\n    eval_data: str,\n    root: str,\n    overrides:\
          \ str,\n    push: bool,\n    accept_data_changes: bool,\n    skip_comparison:\
          \ bool,\n) -> str:\n    from tidegate.pipeline.job import Flags\n    from\
          \ tidegate.pipeline.kubeflow import tasks\n    from tidegate.pipeline.kubeflow.parcel\
          \ import Parcel\n\n    parcel = Parcel(version=version, config=config, attachments=attachments)\n\
          \    flags = Flags(push, accept_data_changes, skip_comparison)\n    return\
          \ tasks.begin(parcel, train_data, eval_data, root, overrides, flags)\n\n"
        image: tidegate:0.1.0
        resources:
          cpuRequest: 1.0
          memoryLimit: 4.294967296
          memoryRequest: 4.294967296
    exec-data-check:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - _step
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef _step(node: str, run: str) -> str:\n    from tidegate.pipeline.kubeflow\
          \ import tasks\n\n    return tasks.step(node, run)\n\n"
        image: tidegate:0.1.0
        resources:
          cpuRequest: 1.0
          memoryLimit: 4.294967296
          memoryRequest: 4.294967296
    exec-evaluator:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - _step
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef _step(node: str, run: str) -> str:\n    from tidegate.pipeline.kubeflow\
          \ import tasks\n\n    return tasks.step(node, run)\n\n"
        image: tidegate:0.1.0
        resources:
          cpuRequest: 1.0
          memoryLimit: 4.294967296
          memoryRequest: 4.294967296
    exec-example-gen:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - _step
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef _step(node: str, run: str) -> str:\n    from tidegate.pipeline.kubeflow\
          \ import tasks\n\n    return tasks.step(node, run)\n\n"
        image: tidegate:0.1.0
        resources:
          cpuRequest: 1.0
          memoryLimit: 4.294967296
          memoryRequest: 4.294967296
    exec-pusher:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - _step
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef _step(node: str, run: str) -> str:\n    from tidegate.pipeline.kubeflow\
          \ import tasks\n\n    return tasks.step(node, run)\n\n"
        image: tidegate:0.1.0
        resources:
          cpuRequest: 1.0
          memoryLimit: 4.294967296
          memoryRequest: 4.294967296
    exec-refused:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - _fail
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef _fail(reasons: str, exit_code: int) -> None:\n    print(reasons)\n\
          \    raise SystemExit(exit_code)\n\n"
        image: tidegate:0.1.0
    exec-report:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - _report
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef _report(run: str, metrics: Output[Metrics], report: Output[HTML])\
          \ -> NamedTuple(  # type: ignore[valid-type]\n    \"Verdict\", [(\"Output\"\
          , str), (\"reasons\", str)]\n):\n    from tidegate.pipeline.kubeflow import\
          \ tasks\n\n    result = tasks.report(run, report.path, metrics.log_metric)\n\
          \    return result.status, \"\\n\".join(result.reasons)\n\n"
        image: tidegate:0.1.0
        resources:
          cpuRequest: 1.0
          memoryLimit: 4.294967296
          memoryRequest: 4.294967296
    exec-schema:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - _step
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef _step(node: str, run: str) -> str:\n    from tidegate.pipeline.kubeflow\
          \ import tasks\n\n    return tasks.step(node, run)\n\n"
        image: tidegate:0.1.0
        resources:
          cpuRequest: 1.0
          memoryLimit: 4.294967296
          memoryRequest: 4.294967296
    exec-statistics-gen:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - _step
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef _step(node: str, run: str) -> str:\n    from tidegate.pipeline.kubeflow\
          \ import tasks\n\n    return tasks.step(node, run)\n\n"
        image: tidegate:0.1.0
        resources:
          cpuRequest: 1.0
          memoryLimit: 4.294967296
          memoryRequest: 4.294967296
    exec-stopped:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - _fail
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef _fail(reasons: str, exit_code: int) -> None:\n    print(reasons)\n\
          \    raise SystemExit(exit_code)\n\n"
        image: tidegate:0.1.0
    exec-trainer:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - _step
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef _step(node: str, run: str) -> str:\n    from tidegate.pipeline.kubeflow\
          \ import tasks\n\n    return tasks.step(node, run)\n\n"
        image: tidegate:0.1.0
        resources:
          accelerator:
            count: '1'
            type: nvidia.com/gpu
          cpuRequest: 4.0
          memoryLimit: 17.179869184
          memoryRequest: 17.179869184
    exec-transform:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - _step
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef _step(node: str, run: str) -> str:\n    from tidegate.pipeline.kubeflow\
          \ import tasks\n\n    return tasks.step(node, run)\n\n"
        image: tidegate:0.1.0
        resources:
          cpuRequest: 1.0
          memoryLimit: 4.294967296
          memoryRequest: 4.294967296
pipelineInfo:
  description: Checks the data, trains, compares with the version in service, and
    pushes if it passes.
  name: tidegate-census
root:
  dag:
    outputs:
      artifacts:
        report-metrics:
          artifactSelectors:
          - outputArtifactKey: metrics
            producerSubtask: report
    tasks:
      baseline:
        cachingOptions: {}
        componentRef:
          name: comp-baseline
        inputs:
          parameters:
            accept_data_changes:
              componentInputParameter: accept_data_changes
            attachments:
              runtimeValue:
                constant: eNqrrgUAAXUA+Q==
            config:
              runtimeValue:
                constant: "name: census\ndata:\n  label: income_bracket\n  columns:\n\
                  \  - age\n  - workclass\n  - fnlwgt\n  - education\n  - education_num\n\
                  \  - marital_status\n  - occupation\n  - relationship\n  - race\n\
                  \  - gender\n  - capital_gain\n  - capital_loss\n  - hours_per_week\n\
                  \  - native_country\n  - income_bracket\n  train: preset:census/adult.data.gz\n\
                  \  eval: preset:census/adult.test.gz\nfeatures:\n  age:\n    type:\
                  \ number\n  workclass:\n    type: category\n  education:\n    type:\
                  \ category\n  education_num:\n    type: number\n  marital_status:\n\
                  \    type: category\n  occupation:\n    type: category\n  relationship:\n\
                  \    type: category\n  race:\n    type: category\n  gender:\n  \
                  \  type: category\n  capital_gain:\n    type: number\n  capital_loss:\n\
                  \    type: number\n  hours_per_week:\n    type: number\n  native_country:\n\
                  \    type: category\nmodel:\n  name: wide_deep\ngate:\n  min_accuracy:\
                  \ 0.85\n"
            eval_data:
              componentInputParameter: eval_data
            overrides:
              componentInputParameter: overrides
            push:
              componentInputParameter: push
            root:
              componentInputParameter: root
            skip_comparison:
              componentInputParameter: skip_comparison
            train_data:
              componentInputParameter: train_data
            version:
              runtimeValue:
                constant: 0.1.0
        taskInfo:
          name: Baseline
      condition-1:
        componentRef:
          name: comp-condition-1
        dependentTasks:
        - report
        inputs:
          parameters:
            pipelinechannel--report-Output:
              taskOutputParameter:
                outputParameterKey: Output
                producerTask: report
            pipelinechannel--report-reasons:
              taskOutputParameter:
                outputParameterKey: reasons
                producerTask: report
        taskInfo:
          name: if-refused
        triggerPolicy:
          condition: inputs.parameter_values['pipelinechannel--report-Output'] ==
            'refused'
      condition-2:
        componentRef:
          name: comp-condition-2
        dependentTasks:
        - report
        inputs:
          parameters:
            pipelinechannel--report-Output:
              taskOutputParameter:
                outputParameterKey: Output
                producerTask: report
            pipelinechannel--report-reasons:
              taskOutputParameter:
                outputParameterKey: reasons
                producerTask: report
        taskInfo:
          name: if-stopped
        triggerPolicy:
          condition: inputs.parameter_values['pipelinechannel--report-Output'] ==
            'stopped'
      data-check:
        cachingOptions: {}
        componentRef:
          name: comp-data-check
        dependentTasks:
        - schema
        inputs:
          parameters:
            node:
              runtimeValue:
                constant: DataCheck
            run:
              taskOutputParameter:
                outputParameterKey: Output
                producerTask: schema
        taskInfo:
          name: DataCheck
      evaluator:
        cachingOptions: {}
        componentRef:
          name: comp-evaluator
        dependentTasks:
        - trainer
        inputs:
          parameters:
            node:
              runtimeValue:
                constant: Evaluator
            run:
              taskOutputParameter:
                outputParameterKey: Output
                producerTask: trainer
        taskInfo:
          name: Evaluator
      example-gen:
        cachingOptions: {}
        componentRef:
          name: comp-example-gen
        dependentTasks:
        - baseline
        inputs:
          parameters:
            node:
              runtimeValue:
                constant: ExampleGen
            run:
              taskOutputParameter:
                outputParameterKey: Output
                producerTask: baseline
        taskInfo:
          name: ExampleGen
      pusher:
        cachingOptions: {}
        componentRef:
          name: comp-pusher
        dependentTasks:
        - evaluator
        inputs:
          parameters:
            node:
              runtimeValue:
                constant: Pusher
            run:
              taskOutputParameter:
                outputParameterKey: Output
                producerTask: evaluator
        taskInfo:
          name: Pusher
      report:
        cachingOptions: {}
        componentRef:
          name: comp-report
        dependentTasks:
        - pusher
        inputs:
          parameters:
            run:
              taskOutputParameter:
                outputParameterKey: Output
                producerTask: pusher
        taskInfo:
          name: Report
      schema:
        cachingOptions: {}
        componentRef:
          name: comp-schema
        dependentTasks:
        - statistics-gen
        inputs:
          parameters:
            node:
              runtimeValue:
                constant: Schema
            run:
              taskOutputParameter:
                outputParameterKey: Output
                producerTask: statistics-gen
        taskInfo:
          name: Schema
      statistics-gen:
        cachingOptions: {}
        componentRef:
          name: comp-statistics-gen
        dependentTasks:
        - example-gen
        inputs:
          parameters:
            node:
              runtimeValue:
                constant: StatisticsGen
            run:
              taskOutputParameter:
                outputParameterKey: Output
                producerTask: example-gen
        taskInfo:
          name: StatisticsGen
      trainer:
        cachingOptions: {}
        componentRef:
          name: comp-trainer
        dependentTasks:
        - transform
        inputs:
          parameters:
            node:
              runtimeValue:
                constant: Trainer
            run:
              taskOutputParameter:
                outputParameterKey: Output
                producerTask: transform
        taskInfo:
          name: Trainer
      transform:
        cachingOptions: {}
        componentRef:
          name: comp-transform
        dependentTasks:
        - data-check
        inputs:
          parameters:
            node:
              runtimeValue:
                constant: Transform
            run:
              taskOutputParameter:
                outputParameterKey: Output
                producerTask: data-check
        taskInfo:
          name: Transform
  inputDefinitions:
    parameters:
      accept_data_changes:
        defaultValue: false
        description: Take this run's data as the new normal.
        isOptional: true
        parameterType: BOOLEAN
      eval_data:
        defaultValue: preset:census/adult.test.gz
        description: Data that only the gate sees. If empty, it is cut from train_data.
        isOptional: true
        parameterType: STRING
      overrides:
        defaultValue: ''
        description: 'Settings for this run alone, as in: train.epochs=5 gate.min_accuracy=0.9'
        isOptional: true
        parameterType: STRING
      push:
        defaultValue: true
        description: If false, a model that passes is held.
        isOptional: true
        parameterType: BOOLEAN
      root:
        defaultValue: /mnt/tidegate/runs/census
        description: The run root, whose serving/ holds the versions.
        isOptional: true
        parameterType: STRING
      skip_comparison:
        defaultValue: false
        description: Judge by the floors alone, not against the version in service.
        isOptional: true
        parameterType: BOOLEAN
      train_data:
        defaultValue: preset:census/adult.data.gz
        description: A file, folder or glob, on the volume or in gs://.
        isOptional: true
        parameterType: STRING
  outputDefinitions:
    artifacts:
      report-metrics:
        artifactType:
          schemaTitle: system.Metrics
          schemaVersion: 0.0.1
schemaVersion: 2.1.0
sdkVersion: kfp-2.5.0
---
platforms:
  kubernetes:
    deploymentSpec:
      executors:
        exec-baseline:
          pvcMount:
          - constant: tidegate
            mountPath: /mnt/tidegate
        exec-data-check:
          pvcMount:
          - constant: tidegate
            mountPath: /mnt/tidegate
        exec-evaluator:
          pvcMount:
          - constant: tidegate
            mountPath: /mnt/tidegate
        exec-example-gen:
          pvcMount:
          - constant: tidegate
            mountPath: /mnt/tidegate
        exec-pusher:
          pvcMount:
          - constant: tidegate
            mountPath: /mnt/tidegate
        exec-report:
          pvcMount:
          - constant: tidegate
            mountPath: /mnt/tidegate
        exec-schema:
          pvcMount:
          - constant: tidegate
            mountPath: /mnt/tidegate
        exec-statistics-gen:
          pvcMount:
          - constant: tidegate
            mountPath: /mnt/tidegate
        exec-trainer:
          pvcMount:
          - constant: tidegate
            mountPath: /mnt/tidegate
        exec-transform:
          pvcMount:
          - constant: tidegate
            mountPath: /mnt/tidegate
