algorithm: agents:Failing
env: FrozenLake-v1
steps: 100
