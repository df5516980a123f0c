// The Pepr module that pepr_cutover_test.go moves away from. It gives each labelled ConfigMap a Secret, and notes that in the store.
const { PeprModule, Capability, K8s, a, kind, sdk } = require("pepr");

const { MODULE, NAMESPACE, PORT, TITLES } = process.env;
const orders = new Capability({ name: "c", description: "orders", namespaces: [NAMESPACE] });

orders
  .When(a.ConfigMap)
  .IsCreatedOrUpdated()
  .WithLabel("test")
  .Reconcile(async order => {
    await K8s(kind.Secret).Apply({
      metadata: {
        namespace: NAMESPACE,
        name: sdk.sanitizeResourceName(`Receipt_${order.metadata.name}`),
        ownerReferences: sdk.getOwnerRefFrom({ ...order, apiVersion: "v1", kind: "ConfigMap" }), // a listed object has neither
      },
      data: { order: btoa(order.metadata.name), obsolete: btoa("yes") },
    });
    await orders.Store.setItemAndWait(`orders/${order.metadata.name}`, "taken by Pepr");
  })
  .Finalize(order => orders.Store.removeItemAndWait(`orders/${order.metadata.name}`));

console.log(`names: ${JSON.parse(TITLES).map(sdk.sanitizeResourceName).join(",")};`);

const config = { description: "orders", pepr: { uuid: MODULE, onError: "reject", alwaysIgnore: { namespaces: [] } } };
new PeprModule(config, [orders], { deferStart: true }).start({ host: "127.0.0.1", port: Number(PORT) });
