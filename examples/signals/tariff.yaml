# A day and night tariff. The figures are illustrative.
apiVersion: wattplan.dev/v1alpha1
kind: EnergySignal
metadata:
  name: tariff
spec:
  type: Price
  currency: EUR
  weekly:
    timeZone: Europe/Berlin
    value: 0.12
    periods:
      - {days: [Mon, Tue, Wed, Thu, Fri], from: "07:00", to: "22:00", value: 0.28}
