apiVersion: cli.kyverno.io/v1alpha1
kind: UserInfo
metadata: {name: user}
clusterRoles: [deployer]
userInfo: {username: "system:serviceaccount:ci:robot", groups: [builders]}
