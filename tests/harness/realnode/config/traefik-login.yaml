# An operator's login, which an Ingress asks for as the middleware login@file. The password is letmein.
http:
  middlewares:
    login:
      basicAuth:
        users: ["visitor:{SHA}t6h1/B6iKLkGEEG3zsS9PFKrPOM="]
