AWSTemplateFormatVersion: "2010-09-09"
# The first fills in the parameters. SAM would not see their values, and would publish no version for a new one.
Transform: [AWS::LanguageExtensions, AWS::Serverless-2016-10-31]
Description: "Postern ({{.Name}}): admission policies and preview environments for an EKS cluster"

Parameters:
  ClusterName:
    Type: String
    Description: The EKS cluster, whose authentication mode must be API or API_AND_CONFIG_MAP
  ClusterEndpoint:
    Type: String
    AllowedPattern: https://.+
    Description: The cluster's endpoint
  ClusterCA:
    Type: String
    AllowedPattern: "[A-Za-z0-9+/=]+"
    Description: The cluster's certificateAuthority.data
  Architecture:
    Type: String
    AllowedValues: [arm64, x86_64]
    Default: arm64
    Description: What function/bootstrap was built for
  MemorySize:
    Type: Number
    MinValue: 256
    MaxValue: 10240
    Default: 1024
    Description: Memory in MB, which also sets the share of a CPU
{{- if .Admits}}
  WarmInstances:
    Type: Number
    MinValue: 0
    Default: 0
    Description: Admission instances to keep started, so that no review waits for a cold start
{{- end}}
{{- if .Ticks}}
  TickSchedule:
    Type: String
    Default: rate(1 minute)
    Description: When tick resumes work, expires environments and fires schedules
{{- end}}
  LogRetentionDays:
    Type: Number
    Default: 30
    Description: How long CloudWatch keeps the logs
  VpcId:
    Type: String
    Default: ""
    Description: A VPC to run in, for a private cluster or for ElastiCache; empty for none
  SubnetIds:
    Type: CommaDelimitedList
    Default: ""
    Description: Private subnets of that VPC, with a route to Secrets Manager and to the forges
  ClusterSecurityGroupId:
    Type: String
    Default: ""
    Description: The cluster's security group, to open its private endpoint to the functions; empty for none
  CacheNodeType:
    Type: String
    Default: ""
    Description: An ElastiCache node type such as cache.t4g.micro, for a cache in the VPC; empty for none

Rules:
  NeedsVpc:
    RuleCondition: !Equals [!Ref VpcId, ""]
    Assertions:
      - Assert: !And [!Equals [!Ref CacheNodeType, ""], !Equals [!Ref ClusterSecurityGroupId, ""]]
        AssertDescription: CacheNodeType and ClusterSecurityGroupId need VpcId and SubnetIds

Conditions:
  InVpc: !Not [!Equals [!Ref VpcId, ""]]
  HasCache: !And [!Condition InVpc, !Not [!Equals [!Ref CacheNodeType, ""]]]
  OpensCluster: !And [!Condition InVpc, !Not [!Equals [!Ref ClusterSecurityGroupId, ""]]]
{{- if .Admits}}
  KeepsWarm: !Not [!Equals [!Ref WarmInstances, "0"]]
{{- end}}

Resources:
{{- range .Functions}}
  {{.Secret}}:
    Type: AWS::SecretsManager::Secret
    Properties:
      Description: Opens the {{.ID}} function of {{$.Name}}; its previous version is accepted too
      GenerateSecretString: {PasswordLength: 64, ExcludePunctuation: true}

  {{.ID}}Logs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  {{.ID}}Role:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: lambda.amazonaws.com}}
      ManagedPolicyArns: !If
        - InVpc
        - [!Sub "arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaVPCAccessExecutionRole"]
        - !Ref AWS::NoValue
      Policies:
        - PolicyName: postern
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: !GetAtt {{.ID}}Logs.Arn
              - Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource:
                  - !Ref {{.Secret}}
                  - !If [HasCache, !Ref CachePassword, !Ref AWS::NoValue]
                  {{- range .Credentials}}
                  - {{.}}
                  {{- end}}
              {{- with $.Repositories}}
              - {Effect: Allow, Action: "ecr:GetAuthorizationToken", Resource: "*"}
              - Effect: Allow
                Action: ["ecr:BatchGetImage", "ecr:GetDownloadUrlForLayer"]
                Resource:
                  {{- range .}}
                  - !Sub "arn:${AWS::Partition}:ecr:{{.}}"
                  {{- end}}
              {{- end}}

  # What this group may do is in cluster/.
  {{.ID}}Access:
    Type: AWS::EKS::AccessEntry
    Properties:
      ClusterName: !Ref ClusterName
      PrincipalArn: !GetAtt {{.ID}}Role.Arn
      KubernetesGroups: ["{{.Group}}"]

  {{.ID}}:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: function/
      Handler: bootstrap
      Runtime: provided.al2023
      Architectures: [!Ref Architecture]
      MemorySize: !Ref MemorySize
      Timeout: {{.TimeoutSeconds}}
      Role: !GetAtt {{.ID}}Role.Arn
      # Each deploy is a version, and the alias is what is called, so a rollback only moves the alias.
      AutoPublishAlias: live
      AutoPublishAliasAllProperties: true
      {{- if eq .ID "Admission"}}
      ProvisionedConcurrencyConfig: !If [KeepsWarm, {ProvisionedConcurrentExecutions: !Ref WarmInstances}, !Ref AWS::NoValue]
      {{- end}}
      LoggingConfig:
        LogGroup: !Ref {{.ID}}Logs
      VpcConfig: !If [InVpc, {SecurityGroupIds: [!Ref FunctionSecurityGroup], SubnetIds: !Ref SubnetIds}, !Ref AWS::NoValue]
      Environment:
        Variables:
          POSTERN_FUNCTIONS: {{.Functions}}
          {{.Variable}}: !Sub "secretsManager:{{print "${" .Secret "}"}}"
          POSTERN_EKS_CLUSTER: !Ref ClusterName
          POSTERN_EKS_ENDPOINT: !Ref ClusterEndpoint
          POSTERN_EKS_CA: !Ref ClusterCA
          {{- if and (eq .ID "Admission") $.UpkeepRules}}
          POSTERN_UPKEEP_RULES: {{$.UpkeepRules}}
          {{- end}}
          POSTERN_REDIS: !If [HasCache, !Sub "rediss://${Cache.PrimaryEndPoint.Address}:${Cache.PrimaryEndPoint.Port}", !Ref AWS::NoValue]
          POSTERN_REDIS_PASSWORD_FROM: !If [HasCache, !Sub "secretsManager:${CachePassword}", !Ref AWS::NoValue]
      {{- if .Ticks}}
      # The next tick takes up whatever a failed one left.
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60}
      Events:
        Tick:
          Type: ScheduleV2
          Properties:
            OmitName: true # SAM's own would be the same in every stack
            ScheduleExpression: !Ref TickSchedule
            Input: '{"detail-type": "Scheduled Event"}'
            RetryPolicy: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60}
      {{- end}}
  {{- if .Public}}

  # Neither the apiserver nor a forge can sign a request for AWS, so the function checks its own secret.
  {{.ID}}Url:
    Type: AWS::Lambda::Url
    Properties:
      TargetFunctionArn: !Ref {{.ID}}.Alias
      AuthType: NONE

  {{.ID}}UrlPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref {{.ID}}.Alias
      Action: lambda:InvokeFunctionUrl
      Principal: "*"
      FunctionUrlAuthType: NONE

  # Only through the URL: a direct invocation could pose as the schedule.
  {{.ID}}InvokePermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref {{.ID}}.Alias
      Action: lambda:InvokeFunction
      Principal: "*"
      InvokedViaFunctionUrl: true
  {{- end}}
{{end}}
  FunctionSecurityGroup:
    Type: AWS::EC2::SecurityGroup
    Condition: InVpc
    Properties:
      GroupDescription: The functions of {{.Name}}
      VpcId: !Ref VpcId

  ClusterIngress:
    Type: AWS::EC2::SecurityGroupIngress
    Condition: OpensCluster
    Properties:
      GroupId: !Ref ClusterSecurityGroupId
      SourceSecurityGroupId: !Ref FunctionSecurityGroup
      IpProtocol: tcp
      FromPort: 443
      ToPort: 443

  CachePassword:
    Type: AWS::SecretsManager::Secret
    Condition: HasCache
    Properties:
      Description: The password of the cache of {{.Name}}
      GenerateSecretString: {PasswordLength: 64, ExcludePunctuation: true}

  CacheSecurityGroup:
    Type: AWS::EC2::SecurityGroup
    Condition: HasCache
    Properties:
      GroupDescription: The cache of {{.Name}}
      VpcId: !Ref VpcId
      SecurityGroupIngress:
        - {IpProtocol: tcp, FromPort: 6379, ToPort: 6379, SourceSecurityGroupId: !Ref FunctionSecurityGroup}

  CacheSubnets:
    Type: AWS::ElastiCache::SubnetGroup
    Condition: HasCache
    Properties:
      Description: The cache of {{.Name}}
      SubnetIds: !Ref SubnetIds

  # One node, since losing it loses nothing.
  Cache:
    Type: AWS::ElastiCache::ReplicationGroup
    Condition: HasCache
    Properties:
      ReplicationGroupDescription: The cache of {{.Name}}
      Engine: redis
      CacheNodeType: !Ref CacheNodeType
      NumCacheClusters: 1
      AutomaticFailoverEnabled: false
      AtRestEncryptionEnabled: true
      TransitEncryptionEnabled: true
      AuthToken: !Sub "{{"{{resolve:secretsmanager:${CachePassword}}}"}}"
      CacheSubnetGroupName: !Ref CacheSubnets
      SecurityGroupIds: [!Ref CacheSecurityGroup]

Outputs:
{{- range .Functions}}
  {{.ID}}Function:
    Value: !Ref {{.ID}}
  {{- if .Public}}
  {{.ID}}Url:
    Value: !GetAtt {{.ID}}Url.FunctionUrl
  {{.Secret}}Arn:
    Value: !Ref {{.Secret}}
  {{- end}}
{{- end}}
